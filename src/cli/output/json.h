#pragma once

#include <nlohmann/json.hpp>
#include <optional>

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(ordered_json& json, const std::optional<T>& value) {
    json = value ? ordered_json(*value) : ordered_json();
  }
};

namespace requant::cli {

/// It prints null for a number that is not finite, and for an empty optional.
using Json = nlohmann::ordered_json;

}  // namespace requant::cli
