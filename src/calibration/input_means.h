#pragma once

#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// The mean of the data that each weight of a layer multiplies, padding included.
class InputMeans {
 public:
  /// Takes the data as the layer got it. A transposed convolution's is ignored.
  void Add(const Node& layer, const Tensor& data);

  bool empty() const { return count_ == 0; }
  /// For an input channel of any group.
  double at(int64_t tap, int64_t channel) const {
    return sums_[tap * channels_ + channel] / count_;
  }

 private:
  std::vector<double> sums_;
  int64_t channels_ = 0;
  double count_ = 0;
};

}  // namespace requant
