#pragma once

// How a float convolution is shared out, so that oneDNN can compute each part on one thread.

#include <cstdint>
#include <vector>

#include "kernel/conv/window.h"

namespace requant::kernel {

/// A convolution of its own, on pixels that lie together in the input and in the output.
struct ConvPart {
  Window window;
  int64_t first_in_pixel = 0;
  int64_t first_out_pixel = 0;
  /// It is repeated for so many images of the whole, one after the other.
  int64_t repeats = 1;
};

/// At most `most` parts: of some images each, or else of a band of every image.
std::vector<ConvPart> SplitByPixels(const Window& window, bool transposed, int64_t most);

}  // namespace requant::kernel
