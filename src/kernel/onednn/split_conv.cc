#include "kernel/onednn/split_conv.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/memory.h"

namespace requant::kernel {
namespace {

struct Band {
  WindowAxis axis;
  int64_t first_in;
};

/// The axis of the outputs [begin, end) alone. There is none if they see only padding.
std::optional<Band> BandOf(WindowAxis axis, bool transposed, int64_t begin, int64_t end) {
  int64_t first = 0;
  int64_t last = 0;
  if (transposed) {
    first = CeilDiv(std::max<int64_t>(begin + axis.pad - axis.span() + 1, 0), axis.stride);
    last = (end - 1 + axis.pad) / axis.stride;
    axis.pad += begin - first * axis.stride;
  } else {
    first = std::max<int64_t>(axis.InputAt(begin, 0), 0);
    // With the inputs that the last stride skips, without which oneDNN takes a slower kernel.
    last = axis.InputAt(end - 1, axis.kernel - 1) + axis.stride - 1;
    if (axis.InputAt(end - 1, axis.kernel - 1) < 0) return std::nullopt;
    axis.pad = first - axis.InputAt(begin, 0);
  }
  axis.in = std::min(last + 1, axis.in) - first;
  axis.out = end - begin;
  if (axis.in <= 0 || axis.pad < 0) return std::nullopt;
  return Band{axis, first};
}

std::vector<ConvPart> ByImages(const Window& window, int64_t count) {
  std::vector<ConvPart> parts;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t first = window.batch * index / count;
    ConvPart part{window, window.in_pixels() / window.batch * first,
                  window.out_pixels() / window.batch * first};
    part.window.batch = window.batch * (index + 1) / count - first;
    parts.push_back(part);
  }
  return parts;
}

/// Along the outermost axis that has an extent. Empty if that cannot be cut.
std::vector<ConvPart> ByBands(Window image, bool transposed, int64_t most) {
  const int64_t repeats = std::exchange(image.batch, 1);
  size_t outer = 0;
  while (outer < 2 && image.axes()[outer]->in == 1 && image.axes()[outer]->out == 1) ++outer;
  const WindowAxis whole = *image.axes()[outer];
  if (whole.in == 0) return {};
  const int64_t count = std::min(most, whole.out);
  std::vector<ConvPart> parts;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t begin = whole.out * index / count;
    const auto band = BandOf(whole, transposed, begin, whole.out * (index + 1) / count);
    if (!band) return {};
    ConvPart part{image, image.in_pixels() / whole.in * band->first_in,
                  image.out_pixels() / whole.out * begin, repeats};
    *part.window.axes()[outer] = band->axis;
    parts.push_back(part);
  }
  return parts;
}

/// The output pixels of the largest part, which the others wait for.
int64_t Longest(const std::vector<ConvPart>& parts) {
  int64_t longest = 0;
  for (const ConvPart& part : parts) {
    longest = std::max(longest, part.window.out_pixels() * part.repeats);
  }
  return longest;
}

}  // namespace

std::vector<ConvPart> SplitByPixels(const Window& window, bool transposed, int64_t most) {
  std::vector<ConvPart> images = ByImages(window, std::min(most, window.batch));
  std::vector<ConvPart> bands = ByBands(window, transposed, most);
  // Bands are more and smaller calls, so they must gain an eighth.
  return !bands.empty() && 8 * Longest(bands) < 7 * Longest(images) ? bands : images;
}

}  // namespace requant::kernel
