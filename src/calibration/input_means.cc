#include "calibration/input_means.h"

#include "operator/nn/layer.h"

namespace requant {

void InputMeans::Add(const Node& layer, const Tensor& data) {
  const kernel::Window window = LayerOf(layer).window(layer, data.shape());
  if (LayerOf(layer).info(layer).transposed || data.size() == 0) return;
  channels_ = data.size() / window.in_pixels();
  sums_.resize(window.taps() * channels_);
  count_ += static_cast<double>(window.out_pixels());

  const float* values = data.data<float>();
  // One thread sums all of a tap, so that the order does not depend on how many there are.
  ParallelFor(window.taps(), GrainFor(window.out_pixels() * channels_),
              [&](int64_t begin, int64_t end, int) {
                for (int64_t tap = begin; tap < end; ++tap) {
                  double* sums = &sums_[tap * channels_];
                  const int64_t tap_line = tap / window.x.kernel;
                  for (int64_t first = 0; first < window.out_pixels(); first += window.x.out) {
                    const int64_t line =
                        window.InputLine(window.PixelAt(first), tap_line / window.y.kernel,
                                         tap_line % window.y.kernel);
                    for (int64_t position = 0; line >= 0 && position < window.x.out; ++position) {
                      const int64_t x = window.x.InputAt(position, tap % window.x.kernel);
                      if (window.x.Holds(x)) {
                        std::transform(sums, sums + channels_, values + (line + x) * channels_,
                                       sums, std::plus<>());
                      }
                    }
                  }
                }
              });
}

}  // namespace requant
