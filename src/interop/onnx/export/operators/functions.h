#pragma once

// An operator with FElementFunction or a scalar needs no translator: its kernel function is
// written, by name.

#include "interop/onnx/export/translation.h"

namespace requant::onnx {

/// The type in which values of `dtype` are computed. Runtimes have few kernels for the narrow ones.
DType WorkingType(DType dtype);

/// kernel::Binary(name) of two values of type `dtype`, converted to `result`.
Value EmitBinary(Translation& t, const std::string& name, const Value& a, const Value& b,
                 DType dtype = DType::kFloat32, DType result = DType::kFloat32);

/// Null unless the node applies such a function.
const Translator* FunctionTranslatorOf(const Node& node);

}  // namespace requant::onnx
