#include "data/likeness.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "core/dtype.h"

namespace requant {

void Likeness::Add(const Tensor& input) {
  constexpr int64_t kLeastPlaces = 32;
  constexpr int64_t kMostPlaces = 512;
  constexpr int64_t kMostChannels = 4;
  // A prime step visits no place twice, and falls in with no row length.
  constexpr int64_t kStep = 2147483647;
  const Shape& shape = input.shape();
  const int64_t each = shape.rank() > 1 ? shape.size(1, shape.rank()) : 0;
  // Whole numbers other than a picture's are tokens, whose sizes mean nothing.
  const bool has_sizes = IsFloating(input.dtype()) || input.dtype() == DType::kUint8;
  if (size < 0 || each < kLeastPlaces || !has_sizes) return void(*this = {-1, 0, 0, {}});
  const Tensor plain = input.As(DType::kFloat32).As(Layout::kRowMajor);
  const int64_t groups =
      shape.rank() > 3 && shape[1] <= kMostChannels && each > shape[1] ? shape[1] : 1;
  // Recordings differ in length, so only their starts are compared.
  constexpr int64_t kStartOfSequence = 8192;
  const int64_t compared = shape.rank() > 3 ? each : std::min(each, kStartOfSequence);
  const int64_t pixels = compared / groups;
  const int64_t places = std::min(pixels, kMostPlaces / groups);
  Likeness more{compared, shape[0], 0, std::vector<double>(groups * places), groups};
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    const float* values = plain.data<float>() + sample * each;
    for (int64_t place = 0; place < groups * places; ++place) {
      const double value = values[place / places * pixels + place * kStep % pixels];
      more.sums[place] += value;
      more.squares += value * value;
    }
  }
  Merge(more);
}

void Likeness::Merge(const Likeness& other) {
  if (other.size == 0) return;
  if (size == 0) return void(*this = other);
  if (size != other.size || channels != other.channels || sums.size() != other.sums.size())
    return void(*this = {-1, 0, 0, {}});
  samples += other.samples;
  squares += other.squares;
  std::transform(sums.begin(), sums.end(), other.sums.begin(), sums.begin(), std::plus<>());
}

std::optional<double> Likeness::IndependentSamples() const {
  if (size <= 0 || samples == 0) return std::nullopt;
  const auto count = static_cast<double>(samples);
  const int64_t places = static_cast<int64_t>(sums.size()) / channels;
  double of_mean = 0;
  for (auto first = sums.begin(); first != sums.end(); first += places) {
    const double sum = std::accumulate(first, first + places, 0.0);
    of_mean += sum * sum / count / static_cast<double>(places);
  }
  const double all = squares - of_mean;
  const double shared =
      std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0) / count - of_mean;
  if (!std::isfinite(all)) return std::nullopt;
  // What the rounding of these sums leaves of a constant is no variance.
  return all <= 1e-9 * squares ? 1 : std::clamp(all / std::max(shared, all / count), 1.0, count);
}

}  // namespace requant
