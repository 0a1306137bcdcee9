#include "core/strided.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/memory.h"
#include "requant/plugin/extents.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

template <class Line, size_t... kIndex>
void Interleave(Line a, Line b, Line* mixed, std::index_sequence<kIndex...> /*lanes*/) {
  constexpr size_t kSide = sizeof...(kIndex);
#ifdef __clang__
  mixed[0] = __builtin_shufflevector(a, b, (kIndex % 2 * kSide + kIndex / 2)...);
  mixed[1] = __builtin_shufflevector(a, b, (kIndex % 2 * kSide + (kSide + kIndex) / 2)...);
#else
  mixed[0] = __builtin_shuffle(a, b, Line{kIndex % 2 * kSide + kIndex / 2 ...});
  mixed[1] = __builtin_shuffle(a, b, Line{kIndex % 2 * kSide + (kSide + kIndex) / 2 ...});
#endif
}

template <class T, int kSide>
void TransposeSquare(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  typedef T Line __attribute__((
      vector_size(kSide * sizeof(T))));  // NOLINT(modernize-use-using): GCC needs this.
  Line lines[kSide];
  for (int i = 0; i < kSide; ++i) std::memcpy(&lines[i], from + i * from_stride, sizeof(Line));
    // Each round interleaves the first half of the lines with the second.
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    Line mixed[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      Interleave(lines[i], lines[i + kSide / 2], mixed + 2 * i, std::make_index_sequence<kSide>());
    }
    for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
  }
  for (int i = 0; i < kSide; ++i) std::memcpy(to + i * to_stride, &lines[i], sizeof(Line));
}

/// The last squares overlap those before them.
template <class T, int64_t kSide>
void Transpose(int64_t rows, int64_t cols, const T* from, int64_t from_stride, T* to,
               int64_t to_stride) {
  for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
    const int64_t row = std::min(next_row, rows - kSide);
    for (int64_t next_col = 0; next_col < cols; next_col += kSide) {
      const int64_t col = std::min(next_col, cols - kSide);
      TransposeSquare<T, kSide>(from + col * from_stride + row, from_stride,
                                to + row * to_stride + col, to_stride);
    }
  }
}

/// Three planes of bytes become pixels. Each but the last is written as a word, whose spare byte
/// the next overwrites.
void InterleaveColours(int64_t pixels, const uint8_t* planes, int64_t stride, uint8_t* to) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  constexpr int64_t kChunk = 256;
  std::array<uint32_t, kChunk> words;
  for (int64_t first = 0; first < pixels; first += kChunk) {
    const int64_t count = std::min(kChunk, pixels - first);
    const uint8_t* red = planes + first;
    for (int64_t i = 0; i < count; ++i) {
      words[i] = red[i] | red[stride + i] << 8 | red[2 * stride + i] << 16;
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < count - 1; ++i) std::memcpy(to + 3 * (first + i), &words[i], 4);
    std::memcpy(to + 3 * (first + count - 1), &words[count - 1], 3);
  }
}

template <class T>
void CopyBlock(const BlockLoop::Block& block, const void* from_data, void* to_data) {
  const Placement to = block.at[0];
  const Placement from = block.at[1];
  const T* source = static_cast<const T*>(from_data) + from.offset;
  T* target = static_cast<T*>(to_data) + to.offset;
  const int64_t rows = block.rows;
  const int64_t cols = block.cols;
  constexpr int64_t kSide = std::min<int64_t>(16 / sizeof(T), 8);
  if (from.row_stride == 1 && to.col_stride == 1 && std::min(rows, cols) >= kSide) {
    return Transpose<T, kSide>(rows, cols, source, from.col_stride, target, to.row_stride);
  }
  if constexpr (sizeof(T) == 1) {
    if (cols == 3 && from.row_stride == 1 && to.row_stride == 3 && to.col_stride == 1) {
      return InterleaveColours(rows, source, from.col_stride, target);
    }
  }
  constexpr int64_t kShortRow = 8;
  if (cols < kShortRow) {  // A loop over so few costs more than the copy.
    for (int64_t col = 0; col < cols; ++col) {
      for (int64_t row = 0; row < rows; ++row) {
        target[row * to.row_stride + col * to.col_stride] =
            source[row * from.row_stride + col * from.col_stride];
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row, source += from.row_stride, target += to.row_stride) {
    if (from.col_stride == 1 && to.col_stride == 1) {
      std::memcpy(target, source, cols * sizeof(T));
    } else {
      for (int64_t col = 0; col < cols; ++col) {
        target[col * to.col_stride] = source[col * from.col_stride];
      }
    }
  }
}

}  // namespace

Shape Strides(const Shape& shape, Layout layout) {
  const bool channels_last = layout == Layout::kChannelsLast && shape.rank() > 2;
  Shape strides = shape;
  int64_t step = channels_last ? shape[1] : 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (channels_last && axis == 1) {
      strides[axis] = 1;
    } else {
      strides[axis] = step;
      step *= shape[axis];
    }
  }
  return strides;
}

bool LayoutsCoincide(const Shape& shape) {
  return shape.rank() <= 2 || shape[1] == 1 || shape.size(2, shape.rank()) == 1;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& extent = result[result.rank() - shorter.rank() + axis];
    if (extent != 1 && shorter[axis] != 1 && MustDiffer(extent, shorter[axis])) {
      Fail(
          "the shapes {} and {} do not broadcast: from the last axis on, extents must be equal or "
          "1",
          a, b);
    }
    extent = BroadcastExtents(extent, shorter[axis]);
  }
  return result;
}

bool BroadcastsTo(const Shape& from, const Shape& to) {
  const int missing = to.rank() - from.rank();
  return missing >= 0 &&
         std::equal(from.begin(), from.end(), to.begin() + missing,
                    [](int64_t a, int64_t b) { return a == 1 || !MustDiffer(a, b); });
}

Shape BroadcastStrides(const Tensor& tensor, int rank) {
  const Shape& shape = tensor.shape();
  const Shape own = tensor.strides();
  Shape strides = Shape::Filled(rank, 0);
  for (int axis = std::max(0, shape.rank() - rank); axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) strides[rank - shape.rank() + axis] = own[axis];
  }
  return strides;
}

BlockLoop::BlockLoop(const Shape& shape, std::initializer_list<Shape> strides) {
  if (shape.size() == 0) return;
  std::array<Axis, Shape::kMaxRank> sorted;
  int count = 0;
  for (int index = shape.rank() - 1; index >= 0; --index) {
    if (shape[index] == 1) continue;
    Axis axis{shape[index], {}};
    std::transform(strides.begin(), strides.end(), axis.stride.begin(),
                   [&](const Shape& array) { return array[index]; });
    int place = count++;
    for (; place > 0 && sorted[place - 1].stride[0] > axis.stride[0]; --place) {
      sorted[place] = sorted[place - 1];
    }
    sorted[place] = axis;
  }
  // Two axes are one where every array steps over the faster to get to the slower.
  for (int index = 0; index < count; ++index) {
    const Axis& axis = sorted[index];
    Axis& last = axes_[std::max(rank_ - 1, 0)];
    const auto continues = [&](int64_t slower, int64_t faster) {
      return slower == faster * last.extent;
    };
    if (rank_ > 0 &&
        std::equal(axis.stride.begin(), axis.stride.end(), last.stride.begin(), continues)) {
      last.extent *= axis.extent;
    } else {
      axes_[rank_++] = axis;
    }
  }
  constexpr int64_t kBlockElements = 16384;
  // An array that lies transposed is read across the rows, so a block needs whole cache lines
  // there.
  constexpr int64_t kTransposedRows = 64;
  bool is_transposed = false;
  for (int array = 0; array < kMaxArrays; ++array) {
    is_transposed |= axes_[1].stride[array] == 1 && axes_[0].stride[array] > 1;
  }
  const int64_t least_rows = is_transposed ? std::min(axes_[1].extent, kTransposedRows) : 1;
  block_cols_ = std::min(axes_[0].extent, kBlockElements / least_rows);
  block_rows_ = std::min(axes_[1].extent, kBlockElements / block_cols_);
  blocks_ = CeilDiv(axes_[0].extent, block_cols_) * CeilDiv(axes_[1].extent, block_rows_);
  for (int index = 2; index < rank_; ++index) blocks_ *= axes_[index].extent;
}

BlockLoop::Block BlockLoop::BlockAt(int64_t index) const {
  Block block;
  for (int array = 0; array < kMaxArrays; ++array) {
    block.at[array] = {0, axes_[1].stride[array], axes_[0].stride[array]};
  }
  // Takes the next digit of the index as a place on `axis`, and returns the length left there.
  const auto take = [&](const Axis& axis, int64_t length) {
    const int64_t pieces = CeilDiv(axis.extent, length);
    const int64_t start = index % pieces * length;
    index /= pieces;
    for (int array = 0; array < kMaxArrays; ++array) {
      block.at[array].offset += start * axis.stride[array];
    }
    return std::min(length, axis.extent - start);
  };
  block.cols = take(axes_[0], block_cols_);
  block.rows = take(axes_[1], block_rows_);
  for (int axis = 2; axis < rank_; ++axis) take(axes_[axis], 1);
  return block;
}

void CopyStrided(const Shape& shape, size_t element_bytes, const StridedData& from,
                 const StridedData& to) {
  if (from.data == to.data && from.strides == to.strides) return;
  const auto copy = element_bytes == 1   ? CopyBlock<uint8_t>
                    : element_bytes == 2 ? CopyBlock<uint16_t>
                    : element_bytes == 4 ? CopyBlock<uint32_t>
                                         : CopyBlock<uint64_t>;
  BlockLoop(shape, {to.strides, from.strides}).Run([&](const BlockLoop::Block& block) {
    copy(block, from.data, to.data);
  });
}

void Copy(const Tensor& from, const Tensor& to) {
  const int rank = to.shape().rank();
  CopyStrided(to.shape(), SizeOf(to.dtype()), {from.raw(), BroadcastStrides(from, rank)},
              {to.raw(), BroadcastStrides(to, rank)});
}

StridedData StartingAt(const Tensor& tensor, int axis, int64_t start) {
  const Shape strides = tensor.strides();
  const auto element_bytes = static_cast<int64_t>(SizeOf(tensor.dtype()));
  return {static_cast<std::byte*>(tensor.raw()) + start * strides[axis] * element_bytes, strides};
}

}  // namespace requant
