#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace requant::cli {

/// A JSON value to print. It keeps nlohmann/json.hpp, which is slow to compile, in one file.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  /// Null.
  Json();
  Json(bool value);
  Json(int value);
  Json(int64_t value);
  /// Null if it is not finite.
  Json(double value);
  Json(const std::string& value);
  Json(const char* value) = delete;  // It would become a bool.
  Json(const std::vector<Json>& elements);
  template <class T>
  Json(const std::vector<T>& elements)
      : Json(std::vector<Json>(elements.begin(), elements.end())) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  static Json Object(const Members& members);

  /// Bytes that are not UTF-8 become U+FFFD.
  std::string Dump() const;

 private:
  std::shared_ptr<nlohmann::ordered_json> value_;
};

}  // namespace requant::cli
