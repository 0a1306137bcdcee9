#pragma once

// What the eager functions do with their arguments before a kernel sees them.

#include "core/encoding.h"
#include "core/threads.h"
#include "requant/ops.h"

namespace requant::eager {

inline Encoding EncodingOf(const QTensor& tensor) {
  return requant::EncodingOf(tensor.scale(), tensor.zero_point(), tensor.codes().dtype());
}

/// Throws for a tensor that has elements but no memory.
void RequireData(const Tensor& tensor);
void RequireFloat(const char* function, const Tensor& tensor);
void RequireOutput(const char* function, const Tensor& out, DType dtype, const Shape& shape);

/// Unset elements of `dtype`, in the shape and layout of `model`.
inline Tensor Like(const Tensor& model, DType dtype) {
  return {dtype, model.shape(), model.layout()};
}

/// `in`, or a copy of it if writing `out` would change elements that are yet to be read.
Tensor SafeToRead(const Tensor& in, const Tensor& out);

/// While it lives, kernels use the threads that ops::set_threads asked for.
ThreadScope ChosenThreads();

}  // namespace requant::eager
