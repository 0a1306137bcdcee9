#include "check/compare/sound.h"

#include <cmath>
#include <vector>

#include "kernel/signal/fft.h"

namespace requant {
namespace {

/// About 25 ms at the usual rates.
constexpr int64_t kSoundFrame = 512;

}  // namespace

bool IsWaveform(const Tensor& output) {
  const Shape& shape = output.shape();
  return output.dtype() == DType::kFloat32 && shape.rank() > 0 && shape.back() >= 2 * kSoundFrame &&
         (shape.rank() == 1 || shape.size(1, shape.rank() - 1) == 1);
}

Tensor Spectrogram(const Tensor& waveforms) {
  const std::vector<float> values = waveforms.ToVector<float>();
  kernel::Fft fft(kSoundFrame);
  kernel::Fft::Line line(kSoundFrame);
  std::vector<double> hann(kSoundFrame);
  for (int64_t i = 0; i < kSoundFrame; ++i)
    hann[i] = 0.5 - 0.5 * std::cos(2 * M_PI * static_cast<double>(i) / kSoundFrame);
  std::vector<float> loudness;
  for (int64_t first = 0; first + kSoundFrame <= waveforms.size(); first += kSoundFrame / 2) {
    for (int64_t i = 0; i < kSoundFrame; ++i) line[i] = hann[i] * values[first + i];
    fft.Forward(line);
    // Loudness grows about as this root. Without it, a few low harmonics would hide any hiss.
    for (int64_t bin = 0; bin <= kSoundFrame / 2; ++bin)
      loudness.push_back(static_cast<float>(std::sqrt(std::abs(line[bin]))));
  }
  return {{static_cast<int64_t>(loudness.size())}, loudness};
}

}  // namespace requant
