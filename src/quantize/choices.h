#pragma once

// The values of an option, by their names.

#include <string>
#include <utility>
#include <vector>

#include "requant/plugin/format.h"

namespace requant {

template <class Value>
using Choices = std::vector<std::pair<std::string, Value>>;

template <class Value>
Value Choose(const char* what, const std::string& name, const Choices<Value>& choices) {
  std::vector<std::string> names;
  for (const auto& [choice, value] : choices) {
    if (choice == name) return value;
    names.push_back(choice);
  }
  Fail(ErrorKind::kInvalidOption, "there is no {} '{}'. The choices are {}", what, name,
       QuoteList(names, names.size()));
}

}  // namespace requant
