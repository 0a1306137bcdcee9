#pragma once

// Tensors of (batch, heads, positions, width), which may also lie with their positions first.

#include <utility>

#include "kernel/attention/attention.h"
#include "operator/common.h"

namespace requant {

/// With four axes, as broadcasting gives them, and the heads on axis 1.
inline Shape ByHeads(const Shape& shape, bool positions_first = false) {
  if (shape.rank() > 4)
    Fail("{} has more than the four axes (batch, heads, positions, width)", shape);
  Shape four = Shape::Filled(4 - shape.rank(), 1);
  for (const int64_t extent : shape) four.push_back(extent);
  if (positions_first) std::swap(four[1], four[2]);
  return four;
}

/// The rows of a row-major tensor, as `heads` heads read them. An axis of extent 1 broadcasts.
template <class T>
kernel::HeadRows<T> RowsByHeads(const Tensor& tensor, int64_t heads, bool positions_first = false) {
  const Shape shape = ByHeads(tensor.shape(), positions_first);
  const Shape steps = ByHeads(Strides(ByHeads(tensor.shape()), Layout::kRowMajor), positions_first);
  const auto step = [&](int axis) { return shape[axis] == 1 ? 0 : steps[axis]; };
  return {static_cast<T*>(tensor.raw()),
          step(0),
          step(1),
          step(2),
          step(3),
          shape[1] > 0 ? std::max<int64_t>(heads / shape[1], 1) : 1};
}

}  // namespace requant
