#include "format/params/sparse.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "requant/plugin/format.h"

namespace requant::mxnet {
namespace {

/// The file's size says nothing about this one, so it needs a limit of its own.
constexpr size_t kMaxDenseBytes = size_t{2} << 30;

void RequireFit(bool fits, const Shape& shape) {
  if (!fits) Fail("the indices of a sparse array do not fit its shape {}. Copy it again", shape);
}

bool AllBelow(const std::vector<int64_t>& indices, int64_t end) {
  return std::all_of(indices.begin(), indices.end(), [&](int64_t i) { return i >= 0 && i < end; });
}

/// Fresh pages take no memory until they are written, so a small file stays cheap to read.
Tensor Zeros(DType dtype, const Shape& shape) {
  const size_t bytes = std::max<size_t>(shape.size() * SizeOf(dtype), 1);
  if (bytes > kMaxDenseBytes) {
    Fail(ErrorKind::kUnsupported,
         "a sparse array of shape {} would take more than {} GiB when dense. Save it dense", shape,
         kMaxDenseBytes >> 30);
  }
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    Fail(ErrorKind::kUnsupported, "there is no memory for a sparse array of shape {}", shape);
  const std::shared_ptr<void> owner(pages, [bytes](void* start) { munmap(start, bytes); });
  return Tensor::View(pages, dtype, shape, Layout::kRowMajor, owner);
}

void CopyElements(const Tensor& from, int64_t first, const Tensor& to, int64_t at, int64_t count) {
  const size_t size = SizeOf(from.dtype());
  std::memcpy(static_cast<char*>(to.raw()) + at * size,
              static_cast<const char*>(from.raw()) + first * size, count * size);
}

}  // namespace

Tensor DenseFromRows(const Shape& shape, const Tensor& values, const Tensor& rows) {
  const std::vector<int64_t> row = rows.ToVector<int64_t>();
  RequireFit(shape.rank() > 0 && AllBelow(row, shape[0]), shape);
  const int64_t width = shape.size(1, shape.rank());
  RequireFit(values.size() == Shape{rows.size(), width}.size(), shape);
  Tensor dense = Zeros(values.dtype(), shape);
  for (int64_t i = 0; i < rows.size(); ++i) {
    CopyElements(values, i * width, dense, row[i] * width, width);
  }
  return dense;
}

Tensor DenseFromCsr(const Shape& shape, const Tensor& values, const Tensor& row_starts,
                    const Tensor& columns) {
  const std::vector<int64_t> start = row_starts.ToVector<int64_t>();
  const std::vector<int64_t> column = columns.ToVector<int64_t>();
  RequireFit(shape.rank() == 2 && columns.size() == values.size(), shape);
  // A matrix of zeros may come without its row starts.
  if (column.empty()) return Zeros(values.dtype(), shape);
  RequireFit(!start.empty() && row_starts.size() - 1 == shape[0] && start.front() == 0 &&
                 start.back() == values.size() && std::is_sorted(start.begin(), start.end()) &&
                 AllBelow(column, shape[1]),
             shape);
  Tensor dense = Zeros(values.dtype(), shape);
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t i = start[row]; i < start[row + 1]; ++i) {
      CopyElements(values, i, dense, row * shape[1] + column[i], 1);
    }
  }
  return dense;
}

}  // namespace requant::mxnet
