#pragma once

// Boxes, their overlap, and non-maximum suppression.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

namespace requant::kernel {

struct Box {
  float left;
  float top;
  float right;
  float bottom;

  /// From two corners, or from a centre and a size.
  static Box Read(const float* values, bool centred = false) {
    if (!centred) return {values[0], values[1], values[2], values[3]};
    return Around(values[0], values[1], values[2], values[3]);
  }
  static Box Around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }

  /// Its centre and size.
  std::array<float, 4> Centred() const {
    return {(left + right) / 2, (top + bottom) / 2, right - left, bottom - top};
  }
  std::array<float, 4> Corners() const { return {left, top, right, bottom}; }
  Box Clipped(float last_x, float last_y) const {
    const auto clip = [](float value, float last) { return std::max(std::min(value, last), 0.0F); };
    return {clip(left, last_x), clip(top, last_y), clip(right, last_x), clip(bottom, last_y)};
  }
};

/// Intersection over union. `edge` is 1 where a box's corners are pixels that belong to it.
float Overlap(const Box& a, const Box& b, float edge = 0);

/// An anchor, as centre and size, moved by shares of its size and scaled by powers of e.
Box Decode(const std::array<float, 4>& anchor, const std::array<float, 4>& offsets);

struct Detection {
  Box box;
  float score;  ///< Never NaN.
  float label;  ///< Only detections with the same one suppress each other.
  int64_t index;
  bool kept;
};

struct Suppression {
  static constexpr int64_t kAll = std::numeric_limits<int64_t>::max();

  float threshold;  ///< A larger overlap suppresses.
  int64_t most_considered = kAll;
  int64_t most_kept = kAll;
  float edge = 0;
};

/// Moves the best to the front, by falling score and then by index, and marks those that no better
/// kept one suppresses. Returns how many it has looked at.
int64_t Suppress(const Suppression& rule, Detection* detections, int64_t count);

}  // namespace requant::kernel
