#include "data/histogram.h"

#include <cfloat>
#include <mutex>
#include <utility>

#include "kernel/elementwise/bytes.h"
#include "requant/plugin/parallel.h"

namespace requant {
namespace {

constexpr int64_t kBins = Histogram::kBins;

int64_t CountFinite(const float* values, int64_t count) {
  int64_t finite = 0;
  for (int64_t i = 0; i < count; ++i) {
    finite += static_cast<int64_t>(std::abs(values[i]) <= FLT_MAX);
  }
  return finite;
}

/// Places after the bins for what belongs in none. With only one, each zero would wait for the
/// last.
constexpr int32_t kSpares = 16;

/// Adds to `counts`, which has the spare places too.
void CountInBins(const float* values, int64_t count, float per_width, int64_t* counts) {
  // Finding the places apart from counting, and with masks for branches, lets the compiler
  // vectorize.
  constexpr int64_t kChunk = 256;
  constexpr auto kSide = static_cast<int32_t>(kBins);
  std::array<int32_t, kChunk> places;
  for (int64_t done = 0; done < count; done += kChunk) {
    const auto length = static_cast<int32_t>(std::min(kChunk, count - done));
    const float* chunk = values + done;
    for (int32_t i = 0; i < length; ++i) {
      const float value = chunk[i];
      const auto distance =
          static_cast<int32_t>(std::min(float{kSide}, std::abs(value) * per_width));
      const int32_t place = kSide + (distance ^ -static_cast<int32_t>(value < 0));
      const int32_t spare = 2 * kSide + (i & (kSpares - 1));
      const int32_t in_a_bin =
          -static_cast<int32_t>(value != 0) & -static_cast<int32_t>(distance < kSide);
      places[i] = (place & in_a_bin) | (spare & ~in_a_bin);
    }
    for (int32_t i = 0; i < length; ++i) ++counts[places[i]];
  }
}

}  // namespace

double Histogram::bin_width() const { return std::ldexp(1.0, exponent_); }

bool Histogram::IsSound() const {
  const bool needs_bins = with_bins_ && finite_count_ > 0;
  const int least_exponent = Histogram().exponent_;
  int64_t in_no_bin = finite_count_;
  for (const int64_t count : counts_) {
    if (count < 0 || count > in_no_bin) return false;
    in_no_bin -= count;
  }
  // Merging relies on bins that are no wider than they must be.
  const bool is_narrowest =
      exponent_ == least_exponent || 2.0 * extremes_.magnitude() >= kBins * bin_width();
  return static_cast<int64_t>(counts_.size()) == (needs_bins ? 2 * kBins : 0) &&
         finite_count_ >= 0 && other_count_ >= 0 && exponent_ >= least_exponent && is_narrowest &&
         extremes_.min <= extremes_.max && extremes_.magnitude() < kBins * bin_width();
}

void Histogram::AddBins(const std::vector<int64_t>& counts, int exponent) {
  const int shift = std::min(exponent_ - exponent, 62);
  for (size_t place = 0; place < counts.size(); ++place) {
    counts_[((static_cast<int64_t>(place) - kBins) >> shift) + kBins] += counts[place];
  }
}

void Histogram::Include(Range range, int64_t finite_count) {
  if (finite_count == 0) return;
  extremes_ = finite_count_ == 0
                  ? range
                  : Range{std::min(extremes_.min, range.min), std::max(extremes_.max, range.max)};
  finite_count_ += finite_count;
  if (!with_bins_) return;
  const int old_exponent = exponent_;
  while (extremes_.magnitude() >= kBins * bin_width()) ++exponent_;
  if (counts_.empty() || exponent_ != old_exponent) {
    AddBins(std::exchange(counts_, std::vector<int64_t>(2 * kBins)), old_exponent);
  }
}

void Histogram::Add(const Tensor& values) {
  const float* data = values.data<float>();
  std::mutex mutex;
  int64_t finite = 0;
  ParallelFor(values.size(), 4 * GrainFor(1), [&](int64_t begin, int64_t end, int) {
    const int64_t part = CountFinite(data + begin, end - begin);
    const std::lock_guard lock(mutex);
    finite += part;
  });
  other_count_ += values.size() - finite;
  Include(kernel::Extremes(values), finite);
  if (counts_.empty()) return;
  const float per_width = std::ldexp(1.0F, -exponent_);
  ParallelFor(values.size(), 4 * GrainFor(1), [&](int64_t begin, int64_t end, int) {
    std::vector<int64_t> counts(2 * kBins + kSpares);
    CountInBins(data + begin, end - begin, per_width, counts.data());
    const std::lock_guard lock(mutex);
    std::transform(counts_.begin(), counts_.end(), counts.begin(), counts_.begin(), std::plus<>());
  });
}

void Histogram::Merge(const Histogram& other) {
  other_count_ += other.other_count_;
  Include(other.extremes_, other.finite_count_);
  if (with_bins_) AddBins(other.counts_, other.exponent_);
}

}  // namespace requant
