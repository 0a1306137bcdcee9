#include "requant/shape.h"

#include <algorithm>

#include "requant/plugin/extents.h"
#include "requant/plugin/format.h"

namespace requant {

Shape Shape::Filled(int rank, int64_t extent) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(extent);
  return shape;
}

int64_t Shape::size(int first, int last) const {
  // Far above any memory, and low enough that sizes in bytes and their sums fit int64.
  constexpr int64_t kMaxElements = int64_t{1} << 46;
  int64_t nonzero_product = 1;
  bool empty = false;
  for (int axis = first; axis < last; ++axis) {
    const int64_t extent = extents_[axis];
    if (extent < 0) Fail("the shape {} has an open or negative extent", *this);
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(nonzero_product, extent, &nonzero_product) ||
               nonzero_product > kMaxElements) {
      Fail("the shape {} has more elements than any memory holds", *this);
    }
  }
  return empty ? 0 : nonzero_product;
}

bool Shape::has_open_extent() const {
  return std::any_of(begin(), end(), [](int64_t extent) { return extent < 0; });
}

void Shape::push_back(int64_t extent) {
  if (rank_ == kMaxRank) Fail("a tensor has more than {} axes, which is the limit", kMaxRank);
  extents_[rank_++] = extent;
}

bool Shape::operator==(const Shape& other) const {
  return std::equal(begin(), end(), other.begin(), other.end());
}

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis > 0) text += ',';
    text += shape[axis] == Shape::kOpen || IsOpen(shape[axis]) ? "?" : std::to_string(shape[axis]);
  }
  return text + "]";
}

}  // namespace requant
