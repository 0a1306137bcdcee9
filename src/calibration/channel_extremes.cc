#include "calibration/channel_extremes.h"

#include <cfloat>

#include "kernel/vectorized.h"

namespace requant {

void ChannelExtremes::Add(const Tensor& values) {
  constexpr int64_t kMostChannels = 1 << 16;
  ChannelExtremes seen;
  seen.rank = values.shape().rank();
  seen.axis = values.layout() == Layout::kChannelsLast && seen.rank > 1 ? 1 : seen.rank - 1;
  const int64_t channels = seen.rank > 0 ? values.shape()[seen.axis] : 0;
  if (channels > 0 && channels <= kMostChannels) {
    seen.min.resize(channels);
    seen.max.resize(channels);
    kernel::Vectorized([=, least = seen.min.data(), most = seen.max.data(),
                        data = values.data<float>(), count = values.size()] {
      for (const float* row = data; row < data + count; row += channels) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          const float value = std::abs(row[channel]) <= FLT_MAX ? row[channel] : 0;
          least[channel] = std::min(least[channel], value);
          most[channel] = std::max(most[channel], value);
        }
      }
    });
  }
  Merge(seen);
}

void ChannelExtremes::Merge(const ChannelExtremes& other) {
  if (other.rank < 0) return;
  if (rank < 0) {
    *this = other;
  } else if (rank != other.rank || axis != other.axis || size() != other.size()) {
    min.clear();
    max.clear();
  }
  for (int64_t channel = 0; channel < size(); ++channel) {
    min[channel] = std::min(min[channel], other.min[channel]);
    max[channel] = std::max(max[channel], other.max[channel]);
  }
}

}  // namespace requant
