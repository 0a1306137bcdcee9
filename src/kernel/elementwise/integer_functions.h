#pragma once

// The functions of kernel/elementwise/elementwise.h that have a meaning for integers. Every
// argument gives a result: a division by zero gives 0, and what overflows wraps around when it is
// stored.

#include <cstdint>
#include <string>

#include "kernel/elementwise/cast.h"

namespace requant::kernel {

/// a = f(a, b). A function of one value leaves b alone.
using IntegerLoop = void (*)(Integer* a, const Integer* b, int64_t count);

/// Null if the function is for floats only.
IntegerLoop FindIntegerLoop(const std::string& name);

inline Integer WrappingProduct(Integer a, Integer b) {
  const uint64_t product = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  return product;
}

}  // namespace requant::kernel
