#pragma once

// Loops over several arrays with any strides: the one mechanism behind broadcasting, transposing,
// slicing and changes of layout. Strides count elements.

#include <array>
#include <cstdint>
#include <initializer_list>

#include "requant/plugin/parallel.h"
#include "requant/tensor.h"

namespace requant {

Shape Strides(const Shape& shape, Layout layout);

/// Whether both layouts put the elements of this shape in the same order.
bool LayoutsCoincide(const Shape& shape);

/// NumPy's rule. Throws if the two do not fit.
Shape BroadcastShapes(const Shape& a, const Shape& b);
bool BroadcastsTo(const Shape& from, const Shape& to);

/// The strides at which `tensor` is read when it is stretched to a shape of `rank` axes.
Shape BroadcastStrides(const Tensor& tensor, int rank);

/// Where one array's part of a block lies.
struct Placement {
  int64_t offset = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
};

/// Covers a shape with two-dimensional blocks, in the memory order of the first array.
class BlockLoop {
 public:
  static constexpr int kMaxArrays = 5;

  struct Block {
    int64_t rows = 0;
    int64_t cols = 0;
    std::array<Placement, kMaxArrays> at;
  };

  BlockLoop(const Shape& shape, std::initializer_list<Shape> strides);

  /// Calls `body(block)` for each block, on several threads if there is enough work.
  template <class Body>
  void Run(const Body& body) const {
    ParallelFor(blocks_, GrainFor(block_rows_ * block_cols_), [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) body(BlockAt(index));
    });
  }

 private:
  struct Axis {
    int64_t extent = 1;
    std::array<int64_t, kMaxArrays> stride{};
  };

  Block BlockAt(int64_t index) const;

  std::array<Axis, Shape::kMaxRank> axes_;  // The fastest first.
  int rank_ = 0;
  int64_t block_rows_ = 1;
  int64_t block_cols_ = 1;
  int64_t blocks_ = 0;
};

/// An array's first element, and its strides.
struct StridedData {
  void* data;
  Shape strides;
};

void CopyStrided(const Shape& shape, size_t element_bytes, const StridedData& from,
                 const StridedData& to);

/// Copies between tensors of one type and any layouts, and broadcasts `from`.
void Copy(const Tensor& from, const Tensor& to);

/// The part of `tensor` that begins at index `start` of `axis`.
StridedData StartingAt(const Tensor& tensor, int axis, int64_t start);

}  // namespace requant
