#include "fuzz/json_mutator.h"

namespace requant::fuzz {
namespace {

using Json = nlohmann::json;

void Collect(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& child : value) Collect(child, values);
}

}  // namespace

void MutateJson(Json& document, Dice& dice) {
  std::vector<Json*> values;
  Collect(document, values);
  Json& value = *dice.Pick(values);
  if (value.is_number() && !dice.OneIn(8)) {
    value = dice.OneIn(8) ? Json(dice.Real()) : Json(dice.Integer());
  } else if (value.is_boolean()) {
    value = !value.get<bool>();
  } else if (value.is_structured() && !value.empty() && dice.OneIn(2)) {
    value.erase(std::next(value.begin(), dice.Below(value.size())));
  } else if (value.is_array() && !value.empty()) {
    value.push_back(Json(dice.Pick(value)));
  } else {
    value = Json(*dice.Pick(values));
  }
}

}  // namespace requant::fuzz
