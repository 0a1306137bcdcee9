#pragma once

#include <cstdint>

#include "kernel/elementwise/combine.h"
#include "kernel/elementwise/function.h"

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

/// For sums that were made without a bias, and as if the data's zero point were 0. The result is
/// the float (sum - zero point * weight sum) * (data's step * weight scale) + bias.
struct FloatScaling {
  const Encoding* encodings;
  int64_t row_step;  ///< 1 if each row of the data has its own encoding, and else 0.
  const int32_t* weight_sums;
  const float* weight_scales;
  const float* bias;
  /// Of int16 data whose low bytes gave the sums: those of its high bytes, laid out like the
  /// output.
  const int32_t* high_sums = nullptr;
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
  const FloatScaling* scaling = nullptr;
  /// Added if it has data, and laid out like the output.
  Operand residual;
  /// If set, the results are floats. They go through this function, which may have no steps, and
  /// are then quantized as a node of its own would do it, unless the output is float. It rules out
  /// a residual.
  const Function* then = nullptr;
  /// With `then` and an output of codes: null, or a factor for each channel, ahead of quantizing.
  const float* gains = nullptr;
  /// The whole output, one row for each pixel.
  Sink out;

  bool OnlyStores() const {
    return factors == nullptr && scaling == nullptr && then == nullptr && coarse_count == 0;
  }
  /// Asks for the memory that Finish will need, so that it arrives while the sums are made.
  void Prefetch(const SumBlock& block) const;
  /// May overwrite the block's sums, and what lies between its rows.
  void Finish(const SumBlock& block) const;
  /// What Finish comes down to with factors, and neither a function nor a coarse channel.
  Combination CombinationOf(const SumBlock& block) const;

 private:
  /// `target` is the block's part of the output.
  void Scale(const SumBlock& block, const Sink& target) const;
  void ScaleAndGoOn(const SumBlock& block) const;
};

namespace simd {
/// For a scaling without high sums. Returns how many columns it did, from the first on.
int64_t ScaleSums(const FloatScaling& scaling, const SumBlock& block, const Sink& out);
}  // namespace simd

}  // namespace requant::kernel
