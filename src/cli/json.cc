#include "json.h"

#include <nlohmann/json.hpp>

namespace requant::cli {

using Value = nlohmann::ordered_json;

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(bool value) : Json() { *value_ = value; }
Json::Json(int value) : Json() { *value_ = value; }
Json::Json(int64_t value) : Json() { *value_ = value; }
Json::Json(double value) : Json() { *value_ = value; }
Json::Json(const std::string& value) : Json() { *value_ = value; }

Json::Json(const std::vector<Json>& elements) : Json() {
  *value_ = Value::array();
  for (const Json& element : elements) value_->push_back(*element.value_);
}

Json Json::Object(const Members& members) {
  Json object;
  *object.value_ = Value::object();
  for (const auto& [key, member] : members) (*object.value_)[key] = *member.value_;
  return object;
}

std::string Json::Dump() const {
  return value_->dump(/*indent=*/2, ' ', /*ensure_ascii=*/true, Value::error_handler_t::replace);
}

}  // namespace requant::cli
