#pragma once

#include <string>

namespace requant::test {

/// The folder that the tests were built from.
std::string Checkout();

}  // namespace requant::test
