#pragma once

// The special numbers that may stand for extents in a reshape.

#include "requant/shape.h"

namespace requant {

constexpr int64_t kInferredExtent = -1;

/// What each code is in one dialect. An extent or kInferredExtent also uses up an axis of the data.
struct ReshapeCodes {
  static constexpr int64_t kNone = INT64_MIN;

  int64_t copy = kNone;
  int64_t copy_rest = kNone;
  int64_t merge = kNone;  ///< Two axes.
  int64_t split = kNone;  ///< One axis, into the next two values.
  int64_t drop = kNone;   ///< An axis of extent 1.
};

constexpr ReshapeCodes kClassicCodes{0, -2, -3, -4};
constexpr ReshapeCodes kNumpyCodes{-2, -4, -5, -6, -3};

/// Throws if `target` does not fit the data. `reverse` reads both from the last axis on.
Shape Reshaped(const Shape& data, const Shape& target, const ReshapeCodes& codes, bool reverse);

}  // namespace requant
