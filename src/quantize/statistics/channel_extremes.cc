#include "quantize/statistics/channel_extremes.h"

#include <cfloat>

#include "kernel/vectorized.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

void FindExtremes(const float* data, int64_t count, int64_t channels, float* least, float* most) {
  std::fill_n(least, channels, 0.0F);
  std::fill_n(most, channels, 0.0F);
  kernel::Vectorized([=] {
    for (const float* row = data; row < data + count; row += channels) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const float value = std::abs(row[channel]) <= FLT_MAX ? row[channel] : 0;
        least[channel] = std::min(least[channel], value);
        most[channel] = std::max(most[channel], value);
      }
    }
  });
}

}  // namespace

void ChannelExtremes::Add(const Tensor& values) {
  constexpr int64_t kMostChannels = 1 << 16;
  ChannelExtremes seen;
  seen.rank = values.shape().rank();
  seen.axis = values.layout() == Layout::kChannelsLast && seen.rank > 1 ? 1 : seen.rank - 1;
  const int64_t channels = seen.rank > 0 ? values.shape()[seen.axis] : 0;
  if (channels > kMostChannels || channels == 0) return Merge(seen);
  seen.min.resize(channels);
  seen.max.resize(channels);
  if (values.size() == 0) return Merge(seen);
  const int64_t each = seen.rank > 1 ? values.size() / values.shape()[0] : channels;
  seen.samples = 1;
  for (int64_t first = 0; first < values.size(); first += each) {
    FindExtremes(values.data<float>() + first, each, channels, seen.min.data(), seen.max.data());
    seen.min_sums.assign(seen.min.begin(), seen.min.end());
    seen.max_sums.assign(seen.max.begin(), seen.max.end());
    Merge(seen);
  }
}

void ChannelExtremes::Merge(const ChannelExtremes& other) {
  if (other.rank < 0) return;
  if (rank < 0) return void(*this = other);
  if (rank != other.rank || axis != other.axis || size() != other.size()) {
    min.clear();
    max.clear();
  }
  for (int64_t channel = 0; channel < size(); ++channel) {
    min[channel] = std::min(min[channel], other.min[channel]);
    max[channel] = std::max(max[channel], other.max[channel]);
  }
  samples += other.samples;
  min_sums.resize(samples > 0 ? size() : 0);
  max_sums.resize(min_sums.size());
  for (int64_t channel = 0; other.samples > 0 && channel < size(); ++channel) {
    min_sums[channel] += other.min_sums[channel];
    max_sums[channel] += other.max_sums[channel];
  }
}

void ChannelExtremes::AssumeUsualPeaks() {
  samples = 1;
  for (const float end : min) min_sums.push_back(end / tuning::kUsualSpread);
  for (const float end : max) max_sums.push_back(end / tuning::kUsualSpread);
}

Range ChannelExtremes::Typical(int64_t channel) const {
  if (samples == 0) return {};
  const auto count = static_cast<double>(samples);
  return Range{static_cast<float>(min_sums[channel] / count),
               static_cast<float>(max_sums[channel] / count)};
}

}  // namespace requant
