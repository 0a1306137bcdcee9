#pragma once

#include "core/encoding.h"
#include "kernel/conv/window.h"
#include "requant/tensor.h"

namespace requant::kernel {

enum class PoolKind { kMax, kAverage, kSum, kLp };

/// A window that holds no input gives zero.
struct Pooling {
  Window window;
  PoolKind kind = PoolKind::kMax;
  /// Whether an average divides by the padding too.
  bool count_padding = true;
  /// Ignores the window's kernel, and shares the input out among the outputs.
  bool adaptive = false;
  int power = 2;                        ///< For kLp.
  std::array<int64_t, 3> pad_end = {};  ///< After the last input of each axis.
};

/// Both tensors are channels-last.
void PoolFloats(const Pooling& pooling, const Tensor& in, const Tensor& out);

/// A maximum needs the two encodings to be the same. kSum and kLp are not offered.
void PoolCodes(const Pooling& pooling, const Tensor& in, const Encoding& in_encoding,
               const Tensor& out, const Encoding& out_encoding);

/// PoolCodes' fast way. Returns false, with nothing done, for all but plain max pooling.
bool TryMaxPoolCodes(const Pooling& pooling, const Tensor& in, const Tensor& out);

}  // namespace requant::kernel
