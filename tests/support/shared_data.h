#pragma once

// Real models and data, which are other people's work and so live beside the repository.

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/checkout.h"

namespace requant::test {

/// As in SharedData("pictures/calibration").
inline std::string SharedData(const std::string& relative_path = "") {
  return Checkout() + "/../shared/data/" + relative_path;
}

inline bool RunsInCi() {
  const char* value = std::getenv("CI");
  return value != nullptr && std::string(value) == "true";
}

}  // namespace requant::test

/// Skips the test where the shared data is absent, except in CI, where that fails it.
#define REQUIRE_SHARED_DATA()                                                             \
  if (!std::filesystem::is_directory(::requant::test::SharedData())) {                    \
    if (::requant::test::RunsInCi()) FAIL() << "needs " << ::requant::test::SharedData(); \
    GTEST_SKIP() << "needs " << ::requant::test::SharedData();                            \
  }                                                                                       \
  static_assert(true)
