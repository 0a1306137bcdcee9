#pragma once

// Arithmetic on extents that only a run will tell. Like all of plugin/, this header is tied to one
// version of requant.
//
// A shape rule that asks for InputShapes::symbolic may find such open extents among the numbers of
// a Shape. It can copy them, and combine them with the functions here. Each has a name, so two that
// compare equal are equal in every run. Only kUnknownExtent has none.

#include <algorithm>
#include <cstdint>

#include "requant/shape.h"

namespace requant {

/// Any extent. Inference gives a name of its own to each that a rule returns.
inline constexpr int64_t kUnknownExtent = -(int64_t{1} << 60);

/// Names lie far from each other and from the codes of a reshape. So plain arithmetic on one gives
/// a negative extent, which is refused, and not another name.
inline constexpr int64_t kExtentNameStep = int64_t{1} << 24;

constexpr int64_t NamedExtent(int64_t number) {
  return kUnknownExtent - (number + 1) * kExtentNameStep;
}

constexpr bool IsOpen(int64_t extent) {
  return extent <= kUnknownExtent && extent > 2 * kUnknownExtent && extent % kExtentNameStep == 0;
}

inline bool HasOpen(const Shape& shape) { return std::any_of(shape.begin(), shape.end(), IsOpen); }

/// Whether no run can make the two equal.
constexpr bool MustDiffer(int64_t a, int64_t b) { return a != b && !IsOpen(a) && !IsOpen(b); }

inline bool MustDiffer(const Shape& a, const Shape& b) {
  return !std::equal(a.begin(), a.end(), b.begin(), b.end(),
                     [](int64_t x, int64_t y) { return !MustDiffer(x, y); });
}

constexpr bool LeavesRemainder(int64_t extent, int64_t divisor) {
  return !IsOpen(extent) && extent % divisor != 0;
}

/// Of two extents that must be equal, the one that tells more.
constexpr int64_t MergeExtents(int64_t a, int64_t b) {
  return a == kUnknownExtent || (IsOpen(a) && !IsOpen(b)) ? b : a;
}

/// For two extents that must broadcast. An open one may turn out to be 1.
constexpr int64_t BroadcastExtents(int64_t a, int64_t b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return IsOpen(a) && IsOpen(b) && a != b ? kUnknownExtent : MergeExtents(a, b);
}

constexpr int64_t AddExtents(int64_t a, int64_t b) {
  return a != 0 && b != 0 && (IsOpen(a) || IsOpen(b)) ? kUnknownExtent : a + b;
}

/// Throws as Shape::size does.
inline int64_t MultiplyExtents(int64_t a, int64_t b) {
  if (!IsOpen(a) && !IsOpen(b)) return Shape{a, b}.size();
  if (a == 0 || b == 0) return 0;
  return a == 1 ? b : (b == 1 ? a : kUnknownExtent);
}

/// Rounds down.
constexpr int64_t DivideExtent(int64_t extent, int64_t divisor) {
  return IsOpen(extent) && divisor != 1 ? kUnknownExtent : extent / divisor;
}

/// As Shape::size, for a shape that may have open extents.
inline int64_t CountElements(const Shape& shape, int first = 0, int last = Shape::kMaxRank) {
  last = std::min(last, shape.rank());
  Shape closed = shape;
  int64_t open = 1;
  for (int axis = first; axis < last; ++axis) {
    if (!IsOpen(shape[axis])) continue;
    open = MultiplyExtents(open, shape[axis]);
    closed[axis] = 1;
  }
  return MultiplyExtents(open, closed.size(first, last));
}

}  // namespace requant
