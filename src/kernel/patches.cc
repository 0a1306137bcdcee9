#include "kernel/patches.h"

#include <cstring>

namespace requant::kernel {
namespace {

/// A copy of fixed size is two instructions, where a call would cost more than a short run itself.
inline void CopyRun(const uint8_t* from, const uint8_t* from_end, int64_t bytes, uint8_t* to) {
  if (bytes <= kPatchSlack && from_end - from >= kPatchSlack) {
    std::memcpy(to, from, kPatchSlack);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace

void GatherPatches(const Window& shared_window, const PatchSource& shared_source,
                   int64_t first_pixel, int64_t count, uint8_t* rows, int64_t row_stride) {
  // Stores of bytes may alias anything but locals.
  const Window window = shared_window;
  const PatchSource source = shared_source;
  const uint8_t* const data = source.data + source.first_channel;
  const uint8_t* const data_end = source.data + window.in_pixels() * source.channels;
  const int64_t tap_bytes = source.group_channels;
  const int64_t line_bytes = window.x.kernel * tap_bytes;
  const bool taps_touch = tap_bytes == source.channels && window.x.dilation == 1;

  Pixel pixel = window.PixelAt(first_pixel);
  for (int64_t row = 0; row < count; ++row, window.Advance(pixel)) {
    uint8_t* out = rows + row * row_stride;
    const int64_t first_x = window.x.InputAt(pixel.x, 0);
    const bool one_run = taps_touch && first_x >= 0 && first_x + window.x.kernel <= window.x.in;
    for (int64_t tap_z = 0; tap_z < window.z.kernel; ++tap_z) {
      for (int64_t tap_y = 0; tap_y < window.y.kernel; ++tap_y, out += line_bytes) {
        const int64_t line = window.InputLine(pixel, tap_z, tap_y);
        if (line >= 0 && one_run) {
          CopyRun(data + (line + first_x) * source.channels, data_end, line_bytes, out);
          continue;
        }
        for (int64_t tap_x = 0; tap_x < window.x.kernel; ++tap_x) {
          const int64_t x = first_x + tap_x * window.x.dilation;
          if (line >= 0 && window.x.Holds(x)) {
            CopyRun(data + (line + x) * source.channels, data_end, tap_bytes,
                    out + tap_x * tap_bytes);
          } else {
            std::memset(out + tap_x * tap_bytes, source.padding, tap_bytes);
          }
        }
      }
    }
  }
}

}  // namespace requant::kernel
