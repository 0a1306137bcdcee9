#pragma once

#include <cstdint>
#include <vector>

#include "core/encoding.h"

namespace requant {

/// A summary of fixed size of all the values that a tensor has had.
///
/// Its bins are a power of two wide, so that widening only ever joins whole bins. It is therefore
/// the same however the values are split into batches and ordered.
class Histogram {
 public:
  /// On each side of zero.
  static constexpr int64_t kBins = 4096;

  /// Without bins it has only the extremes, which is much faster.
  explicit Histogram(bool with_bins = true) : with_bins_(with_bins) {}

  /// Takes a float32 tensor. Values that are not finite are only counted.
  void Add(const Tensor& values);
  void Merge(const Histogram& other);

  int64_t finite_count() const { return finite_count_; }
  int64_t other_count() const { return other_count_; }
  /// Of the finite values.
  Range extremes() const { return extremes_; }

  double bin_width() const;
  /// Bin i, from -kBins to kBins - 1, has the values between i and i + 1 widths. Zeros are in none,
  /// since every range holds them exactly.
  int64_t count(int64_t bin) const { return counts_.empty() ? 0 : counts_[bin + kBins]; }

  /// For statistics_file.h.
  template <class Visit>
  void ForEachField(Visit& visit) {
    visit(with_bins_, finite_count_, other_count_, extremes_.min, extremes_.max, exponent_,
          counts_);
  }
  bool IsSound() const;

 private:
  void Include(Range range, int64_t finite_count);
  void AddBins(const std::vector<int64_t>& counts, int exponent);

  bool with_bins_;
  int64_t finite_count_ = 0;
  int64_t other_count_ = 0;
  Range extremes_;
  /// A bin is 2^exponent_ wide. The least is that whose inverse is still a float.
  int exponent_ = -126;
  std::vector<int64_t> counts_;
};

}  // namespace requant
