#include "kernel/matmul/patches.h"

#include <algorithm>
#include <cstring>

#include "core/memory.h"
#include "kernel/vectorized.h"

namespace requant::kernel {
namespace {

/// A run of bytes for each of some pixels that lie side by side.
struct Runs {
  int64_t bytes;
  int64_t from_stride;
  int64_t to_stride;

  void Pad(uint8_t padding, uint8_t* to, int64_t count) const {
    constexpr int64_t kShort = 16;
    for (int64_t i = 0; i < count; ++i) {
      bytes <= kShort ? std::memset(to + i * to_stride, padding, kShort)
                      : std::memset(to + i * to_stride, padding, bytes);
    }
  }

  /// In whole pieces, since a call would cost more than a short run itself.
  template <int64_t kPiece>
  void CopyPieces(const uint8_t* from, uint8_t* to, int64_t count) const {
    // Clang would ignore the alignment in a `using`.
    typedef uint8_t Piece __attribute__((vector_size(kPiece), aligned(1), may_alias));
    for (int64_t at = 0; at < bytes; at += kPiece) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) {
        *reinterpret_cast<Piece*>(to + i * to_stride + at) =
            *reinterpret_cast<const Piece*>(from + i * from_stride + at);
      }
    }
  }

  void Copy(const uint8_t* from, const uint8_t* from_end, uint8_t* to, int64_t count) const {
    constexpr int64_t kLongRun = 256;
    const int64_t readable = from_end - from - (count - 1) * from_stride;
    if (bytes <= 16 && readable >= 16) return CopyPieces<16>(from, to, count);
    if (bytes < kLongRun && readable >= RoundUp<int64_t>(bytes, 32)) {
      return CopyPieces<32>(from, to, count);
    }
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride, from + i * from_stride, bytes);
    }
  }
};

/// For pixels of one line, each of whose taps is inside the image for all of them or for none.
void GatherAlike(const Window& window, const PatchSource& source, const Pixel& pixel, int64_t count,
                 uint8_t* out, int64_t row_stride) {
  const WindowAxis& axis = window.x;
  const uint8_t* const data = source.data + source.first_channel;
  const uint8_t* const data_end = source.data + window.in_pixels() * source.channels;
  const bool taps_touch = source.group_channels == source.channels && axis.dilation == 1;
  const int64_t first_x = axis.InputAt(pixel.x, 0);
  for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z) {
    for (int64_t tap_y = 0; tap_y < window.y.kernel; ++tap_y) {
      const int64_t line = window.InputLine(pixel, tap_z, tap_y);
      for (int64_t tap = 0, taps = 0; tap < axis.kernel; tap += taps) {
        const int64_t x = first_x + tap * axis.dilation;
        const bool inside = line >= 0 && axis.Holds(x);
        taps = inside && taps_touch ? std::min(axis.kernel - tap, axis.in - x) : 1;
        const Runs runs{taps * source.group_channels, axis.stride * source.channels, row_stride};
        inside ? runs.Copy(data + (line + x) * source.channels, data_end, out, count)
               : runs.Pad(source.padding, out, count);
        out += runs.bytes;
      }
    }
  }
}

}  // namespace

void GatherPatches(const Window& shared_window, const PatchSource& shared_source,
                   int64_t first_pixel, int64_t count, uint8_t* rows, int64_t row_stride) {
  Vectorized([&] {
    // Stores of bytes may alias anything but locals.
    const Window window = shared_window;
    const PatchSource source = shared_source;
    Pixel pixel = window.PixelAt(first_pixel);
    for (int64_t row = 0; row < count; window.Advance(pixel)) {
      const int64_t pixels = std::min(window.x.AlikeFrom(pixel.x), count - row);
      GatherAlike(window, source, pixel, pixels, rows + row * row_stride, row_stride);
      row += pixels;
      pixel.x += pixels - 1;
    }
  });
}

}  // namespace requant::kernel
