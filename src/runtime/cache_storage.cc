#include "runtime/cache_storage.h"

#include "core/strided.h"

namespace requant {
namespace {

constexpr int kPositionAxis = 2;

Shape WithPositions(Shape shape, int64_t count) {
  shape[kPositionAxis] = count;
  return shape;
}

void CopyPositions(const Shape& shape, const Tensor& from, const Tensor& to, int64_t first) {
  CopyStrided(shape, sizeof(float), {from.raw(), from.strides()},
              StartingAt(to, kPositionAxis, first));
}

}  // namespace

void ReserveCache(Tensor& storage, Tensor& past, int64_t count) {
  constexpr int64_t kLeastSpare = 32;
  const Shape used = past.shape();
  const int64_t needed = used[kPositionAxis] + count;
  if (needed <= storage.shape()[kPositionAxis] && storage.owner().use_count() == 1) return;
  const Tensor larger(DType::kFloat32, WithPositions(used, needed + needed / 4 + kLeastSpare));
  CopyPositions(used, storage, larger, 0);
  storage = larger;
  past = Tensor::View(storage.raw(), DType::kFloat32, used);
}

void AppendToCache(const Tensor& storage, Tensor& past, const Tensor& more) {
  const int64_t used = past.shape()[kPositionAxis];
  CopyPositions(more.shape(), more, storage, used);
  past = Tensor::View(storage.raw(), DType::kFloat32,
                      WithPositions(past.shape(), used + more.shape()[kPositionAxis]));
}

Tensor CopyOfCache(const Tensor& storage, const Tensor& past) {
  Tensor copy(DType::kFloat32, past.shape());
  CopyPositions(past.shape(), storage, copy, 0);
  return copy;
}

}  // namespace requant
