#pragma once

#include <cstdint>
#include <vector>

#include "requant/tensor.h"

namespace requant {

/// Bounds what is computed from constants ahead of a run, since a few bytes of a file can describe
/// a tensor of any size. Rearranging or dequantizing the weights stays far within it.
class FoldingBudget {
 public:
  void CountParameter(const Tensor& value) { left_ += kPerParameterByte * value.bytes(); }

  /// Takes the room for a node's results, unless too little is left. Small ones cost nothing.
  bool Take(const std::vector<Tensor>& results) {
    uint64_t bytes = 0;
    for (const Tensor& result : results) {
      bytes += result.size() > kLargestFree ? result.bytes() : 0;
      if (bytes > left_) return false;
    }
    left_ -= bytes;
    return true;
  }

 private:
  static constexpr uint64_t kPerParameterByte = 64;
  static constexpr int64_t kLargestFree = 256;

  uint64_t left_ = uint64_t{64} << 20;
};

}  // namespace requant
