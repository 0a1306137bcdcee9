#pragma once

#include <cstdint>

#include "kernel/conv/window.h"

namespace requant::kernel {

/// GatherPatches may write this many bytes past the end of a patch.
constexpr int64_t kPatchSlack = 64;

/// One group's channels of channels-last bytes.
struct PatchSource {
  const uint8_t* data;
  int64_t channels;
  int64_t first_channel;
  int64_t group_channels;
  uint8_t padding;
};

/// Writes what the window covers for each of `count` output pixels as one row, in the order (tap,
/// channel), so that a convolution becomes a matrix product.
void GatherPatches(const Window& window, const PatchSource& source, int64_t first_pixel,
                   int64_t count, uint8_t* rows, int64_t row_stride);

}  // namespace requant::kernel
