#pragma once

#include <optional>
#include <vector>

#include "requant/tensor.h"

namespace requant {

/// How much the samples of a large input, such as a picture, have in common.
struct Likeness {
  /// The first axis counts samples.
  void Add(const Tensor& input);
  void Merge(const Likeness& other);

  /// The variance within channels over that of the mean sample: n for n independent samples, and
  /// little more than 1 for frames of one scene. Nothing if the samples do not show it.
  std::optional<double> IndependentSamples() const;

  /// For statistics_file.h.
  template <class Visit>
  void ForEachField(Visit& visit) {
    visit(size, samples, squares, sums, channels);
  }
  bool IsSound() const {
    return size <= 0 ||
           (samples >= 0 && !sums.empty() && channels > 0 && sums.size() % channels == 0);
  }

  /// The elements in a sample, or -1 if that varies or is too few.
  int64_t size = 0;
  int64_t samples = 0;
  /// Both are of the values at some fixed places.
  double squares = 0;
  std::vector<double> sums;
  /// Each has as many of the places, and a mean of its own.
  int64_t channels = 1;
};

}  // namespace requant
