#pragma once

// An operator with FUnary or FBinary needs no translator: its kernel function is written, by name.

#include "io/onnx/export/translation.h"

namespace requant::onnx {

/// kernel::Unary(name, alpha, beta) of a value of type `dtype`.
Value EmitUnary(Translation& t, const std::string& name, const Value& x, float alpha = 0,
                float beta = 0, DType dtype = DType::kFloat32);

/// kernel::Binary(name) of two values.
Value EmitBinary(Translation& t, const std::string& name, const Value& a, const Value& b);

/// Null unless the node applies a function that the two above know.
const Translator* FunctionTranslatorOf(const Node& node);

}  // namespace requant::onnx
