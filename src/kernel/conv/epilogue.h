#pragma once

#include <cstdint>

#include "kernel/elementwise/combine.h"

namespace requant::kernel {

/// A channel whose bias does not fit int32. Its sums are divided by 2^shift, and then the bias, in
/// those larger steps, is added.
struct CoarseChannel {
  int64_t channel;
  int32_t shift;
  int32_t bias;
};

/// Some sums of a convolution: `rows` output pixels by `cols` channels.
struct SumBlock {
  int32_t* sums;
  int64_t stride;
  int64_t first_row;
  int64_t rows;
  int64_t first_col;
  int64_t cols;
};

/// For data with an encoding for each row, whose sums were made as if its zero point were 0. The
/// result is the float (sum - zero point * weight sum) * (row's step * weight scale) + bias.
struct RowScaling {
  const Encoding* rows;
  const int32_t* weight_sums;
  const float* weight_scales;
  const float* bias;
};

/// What every convolution kernel does with its sums while they are in the cache.
struct Epilogue {
  /// One for each channel, and 0 for a coarse one. The kernel starts its sums from it.
  const int32_t* bias = nullptr;
  const CoarseChannel* coarse = nullptr;
  int64_t coarse_count = 0;
  /// One for each channel. Null stores the sums as they are, as int32.
  const float* factors = nullptr;
  /// If set, it takes the place of the factors and the residual.
  const RowScaling* by_rows = nullptr;
  /// Added if it has data, and laid out like the output.
  Operand residual;
  /// The whole output, one row for each pixel.
  Sink out;

  /// Asks for the memory that Finish will need, so that it arrives while the sums are made.
  void Prefetch(const SumBlock& block) const;
  /// May overwrite the block's sums, and what lies between its rows.
  void Finish(const SumBlock& block) const;
};

}  // namespace requant::kernel
