// Max pooling of codes, one axis at a time. Each step takes the larger of two long runs of bytes,
// so that the count of channels does not matter.

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "core/memory.h"
#include "kernel/pooling/pooling.h"
#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

constexpr int64_t kRunBytes = 8192;
/// Loops and copies work in whole pieces, and may overrun their end in the buffers.
constexpr int64_t kPiece = 32;

using SignedPiece = int8_t __attribute__((vector_size(kPiece)));
using UnsignedPiece = uint8_t __attribute__((vector_size(kPiece)));

template <class T>
void TakeLarger(const T* __restrict values, int64_t count, T* __restrict largest) {
  for (int64_t i = 0; i < count; ++i) largest[i] = std::max(largest[i], values[i]);
}

/// `count` output pixels of one line, from `pixel` on.
template <class T>
void PoolRun(const Window window, int64_t channels, const T* in, const Pixel pixel, int64_t count,
             T* out) {
  const WindowAxis& axis = window.x;
  const int64_t first = axis.InputAt(pixel.x, 0);
  const int64_t last_window = (count - 1) * axis.stride;
  const int64_t begin = std::max<int64_t>(first, 0);
  const int64_t end = std::min(first + last_window + axis.kernel, axis.in);
  alignas(kAlignment) std::array<T, kRunBytes + kPiece> down;
  std::fill_n(down.data(), (last_window + axis.kernel) * channels + kPiece,
              std::numeric_limits<T>::min());
  for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z) {
    for (int64_t tap_y = 0; tap_y < window.y.kernel; ++tap_y) {
      const int64_t line = window.InputLine(pixel, tap_z, tap_y);
      if (line < 0) continue;
      TakeLarger(in + (line + begin) * channels, (end - begin) * channels,
                 &down[(begin - first) * channels]);
    }
  }
  alignas(kAlignment) std::array<T, kRunBytes + kPiece> across;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t channel = 0; channel < channels; channel += kPiece) {
      const T* taps = &down[i * axis.stride * channels + channel];
      using Piece = std::conditional_t<std::is_signed_v<T>, SignedPiece, UnsignedPiece>;

      Piece largest;
      std::memcpy(&largest, taps, kPiece);
      for (int64_t tap = 1; tap < axis.kernel; ++tap) {
        Piece values;
        std::memcpy(&values, taps + tap * channels, kPiece);
        largest = largest > values ? largest : values;
      }
      std::memcpy(&across[i * channels + channel], &largest, kPiece);
    }
  }
  std::memcpy(out, across.data(), count * channels);
}

template <class T>
void PoolLines(const Window& window, int64_t channels, const T* in, T* out) {
  const int64_t most = (kRunBytes / channels - window.x.kernel) / window.x.stride + 1;
  const int64_t lines = window.out_pixels() / window.x.out;
  ParallelFor(lines, GrainFor(window.x.in * channels / 2), [&](int64_t begin, int64_t end, int) {
    Vectorized([&] {
      for (int64_t line = begin; line < end; ++line) {
        for (Pixel pixel = window.PixelAt(line * window.x.out); pixel.x < window.x.out;
             pixel.x += most) {
          PoolRun(window, channels, in, pixel, std::min(most, window.x.out - pixel.x),
                  out + (line * window.x.out + pixel.x) * channels);
        }
      }
    });
  });
}

}  // namespace

bool TryMaxPoolCodes(const Pooling& pooling, const Tensor& in, const Tensor& out) {
  const Window& window = pooling.window;
  const int64_t channels = in.shape()[1];
  const auto axes = window.axes();
  const bool none_is_empty = std::all_of(axes.begin(), axes.end(), [](const WindowAxis* axis) {
    return axis->dilation == 1 && axis->in > 0 && axis->pad < axis->kernel &&
           axis->InputAt(axis->out - 1, 0) < axis->in;
  });
  if (ActiveIsa() == Isa::kScalar || pooling.kind != PoolKind::kMax || pooling.adaptive ||
      !none_is_empty || out.size() == 0 || window.x.kernel > kRunBytes / channels) {
    return false;
  }
  in.dtype() == DType::kUint8 ? PoolLines(window, channels, in.data<uint8_t>(), out.data<uint8_t>())
                              : PoolLines(window, channels, in.data<int8_t>(), out.data<int8_t>());
  return true;
}

}  // namespace requant::kernel
