#include "kernel/elementwise/bytes.h"

#include <mutex>

#include "kernel/elementwise/combine.h"
#include "kernel/isa.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {

const ByteKernels& Bytes() {
  return ActiveIsa() == Isa::kScalar ? reference::kByteKernels : simd::kByteKernels;
}

void Clamp(const Tensor& in, int32_t lowest, int32_t highest, const Tensor& out) {
  const size_t bytes = SizeOf(in.dtype());
  // A clamp is so cheap that a second thread pays only for several times the usual work.
  ParallelFor(in.size(), 8 * GrainFor(1), [&](int64_t begin, int64_t end, int) {
    Bytes().clamp(static_cast<const std::byte*>(in.raw()) + begin * bytes, in.dtype(), end - begin,
                  lowest, highest, static_cast<std::byte*>(out.raw()) + begin * bytes);
  });
}

void LookUp(const Tensor& in, const ByteTable& table, const Tensor& out) {
  ParallelFor(in.size(), GrainFor(1), [&](int64_t begin, int64_t end, int) {
    Bytes().look_up(static_cast<const uint8_t*>(in.raw()) + begin, end - begin, table,
                    static_cast<uint8_t*>(out.raw()) + begin);
  });
}

Range Extremes(const Tensor& in) {
  Range all{INFINITY, -INFINITY};
  std::mutex mutex;
  const float* values = in.data<float>();
  ParallelFor(in.size(), GrainFor(1), [&](int64_t begin, int64_t end, int) {
    const Range part = Bytes().extremes(values + begin, end - begin);
    const std::lock_guard lock(mutex);
    all = {std::min(all.min, part.min), std::max(all.max, part.max)};
  });
  // Adding zero turns -0 into 0, so that it does not matter which of the two came first.
  return all.min <= all.max ? Range{all.min + 0.0F, all.max + 0.0F} : Range{};
}

Range QuantizeRow(const float* values, int64_t count, DType dtype, void* codes) {
  const Range extremes = Bytes().extremes(values, count);
  const Range range = extremes.min <= extremes.max ? extremes : Range{};
  const Encoding encoding = EncodingOf(range, dtype);
  const Operand data{values, DType::kFloat32, count, 0, &encoding.scale};
  CombineBlock({Formula::kQuantize, 1, count, data, {}, {codes, dtype, count, encoding}});
  return range;
}

}  // namespace requant::kernel
