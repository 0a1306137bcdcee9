#pragma once

// The functions of kernel/elementwise/elementwise.h in float64, as far as ONNX has an operator for
// them.

#include <cstdint>
#include <string>

namespace requant::kernel {

/// a = f(a, b). A function of one value leaves b alone.
using DoubleLoop = void (*)(double* a, const double* b, int64_t count);

/// Null if there is no such function in float64.
DoubleLoop FindDoubleLoop(const std::string& name);

}  // namespace requant::kernel
