// Each phase takes a batch of rows, so that the processor overlaps their long chains of latency.

#include "kernel/elementwise/rows.h"

#include <array>

#include "kernel/elementwise/bytes.h"
#include "kernel/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/rows.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

#include "kernel/simd/sinks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {
namespace {

HWY_INLINE Range ExtremesOfRow(const float* values, int64_t cols) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // The last vector may overlap the one before it.
  auto least = hn::LoadU(d, values + cols - lanes);
  auto most = least;
  auto total = least;
  int64_t col = 0;
  for (; col + 2 * lanes < cols; col += 2 * lanes) {
    const auto a = hn::LoadU(d, values + col);
    const auto b = hn::LoadU(d, values + col + lanes);
    least = hn::Min(least, hn::Min(a, b));
    most = hn::Max(most, hn::Max(a, b));
    total = hn::Add(total, hn::Add(a, b));
  }
  if (col + lanes < cols) {
    const auto a = hn::LoadU(d, values + col);
    least = hn::Min(least, a);
    most = hn::Max(most, a);
    total = hn::Add(total, a);
  }
  if (HWY_LIKELY(hn::AllTrue(d, hn::IsFinite(total)))) {
    return {hn::GetLane(hn::MinOfLanes(d, least)), hn::GetLane(hn::MaxOfLanes(d, most))};
  }
  const Range finite = Bytes().extremes(values, cols);
  return finite.min <= finite.max ? finite : Range{};
}

HWY_INLINE void RoundRow(const float* values, int64_t cols, const Encoding encoding,
                         uint8_t* codes) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const ByteSink sink({codes, DType::kUint8, cols, encoding});
  const auto steps = [&](int64_t col) HWY_ATTR {
    const auto x = hn::LoadU(d, values + col);
    return hn::Div(hn::IfThenZeroElse(hn::IsNaN(x), x), hn::Set(d, encoding.scale));
  };
  int64_t col = 0;
  for (; col + 4 * lanes <= cols; col += 4 * lanes) {
    sink.Store4(d, steps(col), steps(col + lanes), steps(col + 2 * lanes), steps(col + 3 * lanes),
                col);
  }
  for (; col < cols; col += lanes) {
    const int64_t first = std::min(col, cols - lanes);
    sink.Store(d, steps(first), first);
  }
}

}  // namespace

bool RoundRows(const RowRounding& shared_work) {
  // Stores of bytes may alias anything but locals.
  const RowRounding work = shared_work;
  if (work.cols < static_cast<int64_t>(hn::Lanes(hn::ScalableTag<float>()))) return false;
  constexpr int64_t kMostRows = 32;
  constexpr int64_t kValuesInCache = 4096;
  const int64_t batch = std::clamp<int64_t>(kValuesInCache / work.cols, 1, kMostRows);
  std::array<Encoding, kMostRows> encodings;
  for (int64_t first = 0; first < work.rows; first += batch) {
    const int64_t end = std::min(first + batch, work.rows);
    for (int64_t row = first; row < end; ++row) {
      const Range range = ExtremesOfRow(work.values + row * work.cols, work.cols);
      work.min[row] = range.min;
      work.max[row] = range.max;
    }
    for (int64_t row = first; row < end; ++row) {
      encodings[row - first] = Uint8EncodingOf({work.min[row], work.max[row]});
    }
    for (int64_t row = first; row < end; ++row) {
      RoundRow(work.values + row * work.cols, work.cols, encodings[row - first],
               static_cast<uint8_t*>(work.codes) + row * work.cols);
    }
  }
  return true;
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(RoundRows);

bool TryQuantizeRows(const RowRounding& work) { return REQUANT_DISPATCH(RoundRows)(work); }

}  // namespace requant::kernel::simd
#endif
