#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/memory.h"
#include "kernel/conv/integer_conv.h"
#include "requant/tensor.h"

namespace requant::kernel {

/// Takes room for `count` elements off the front of aligned scratch memory.
template <class T>
T* TakeScratch(std::byte*& scratch, int64_t count) {
  return reinterpret_cast<T*>(std::exchange(scratch, scratch + Aligned(count * sizeof(T))));
}

/// Weights whose last axis counts inputs: float32, or int8 with a scale for each row.
struct WeightRows {
  Tensor values;
  std::vector<float> scales = {};
};

/// Convolves codes with int8 weights, and gives floats. The codes are int16 with one encoding, or
/// 8-bit with one for each pixel, which takes a window of one tap.
class ScaledProduct {
 public:
  /// There is a scale and a bias for each output channel.
  ScaledProduct(Filter filter, std::vector<float> scales, std::vector<float> bias,
                bool takes_int16 = false, const Window& sliding = {});

  int64_t outputs() const { return static_cast<int64_t>(bias_.size()); }
  std::string name(const Window& window) const { return conv_->name(window); }
  size_t ScratchBytes(const Window& window) const { return conv_->ScratchBytes(window); }
  /// Of `epilogue`, only `then`, `gains` and `out` count.
  void Run(const Window& window, const void* codes, DType dtype, const Encoding* encodings,
           Epilogue epilogue, std::byte* scratch) const;

 private:
  std::vector<float> scales_;
  std::vector<float> bias_;
  std::vector<int32_t> weight_sums_;
  std::vector<int32_t> zeros_;
  std::unique_ptr<IntegerConv> conv_;
};

/// Multiplies float rows by the transpose of a matrix. For int8 weights each row of data is first
/// rounded to uint8 in its own range, so that no calibration is needed and no row affects another.
class WeightProduct {
 public:
  /// Takes `outputs` rows of the weights, from row `first` on, and a bias for each unless that is
  /// null.
  WeightProduct(const WeightRows& weights, int64_t first, int64_t outputs, const float* bias);

  int64_t outputs() const { return outputs_; }
  std::string name() const { return integers_ ? integers_->name({}) : "onednn"; }

  size_t ScratchBytes(int64_t rows) const;
  void Run(const float* in, int64_t rows, float* out, std::byte* scratch) const;

 private:
  int64_t inputs_;
  int64_t outputs_;
  Tensor floats_;
  int64_t first_;
  std::vector<float> bias_;
  std::optional<ScaledProduct> integers_;
};

}  // namespace requant::kernel
