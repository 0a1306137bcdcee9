#pragma once

#include <gmock/gmock.h>

#include <string>

#include "requant/error.h"

namespace requant::test {

/// The message of the Error that `action` throws, or a text that says that it threw none.
template <class Action>
std::string ErrorOf(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

/// Matches a message that holds all these pieces.
template <class... Pieces>
auto Mentions(const Pieces&... pieces) {
  return testing::AllOf(testing::HasSubstr(pieces)...);
}

}  // namespace requant::test
