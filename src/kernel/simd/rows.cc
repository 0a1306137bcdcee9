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

/// `load(col)` gives a vector of the row, which `values` then holds.
template <class Load>
HWY_INLINE Range ExtremesOfRow(const float* values, int64_t cols, const Load& load) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // The last vector may overlap the one before it.
  auto least = load(cols - lanes);
  auto most = least;
  auto total = least;
  int64_t col = 0;
  for (; col + 2 * lanes < cols; col += 2 * lanes) {
    const auto a = load(col);
    const auto b = load(col + lanes);
    least = hn::Min(least, hn::Min(a, b));
    most = hn::Max(most, hn::Max(a, b));
    total = hn::Add(total, hn::Add(a, b));
  }
  if (col + lanes < cols) {
    const auto a = load(col);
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
  const hn::ScalableTag<float> d;
  constexpr int64_t kMostRows = 32;
  constexpr int64_t kValuesInCache = 4096;
  alignas(64) std::array<float, 4 * kValuesInCache> scaled;
  const bool scales = work.scale != nullptr;
  if (work.cols < static_cast<int64_t>(hn::Lanes(d)) ||
      (scales && work.cols > static_cast<int64_t>(scaled.size()))) {
    return false;
  }
  // Scaled rows take room in the cache twice.
  const int64_t batch =
      std::clamp<int64_t>(kValuesInCache / (scales ? 2 : 1) / work.cols, 1, kMostRows);
  std::array<Encoding, kMostRows> encodings;
  for (int64_t first = 0; first < work.rows; first += batch) {
    const int64_t end = std::min(first + batch, work.rows);
    for (int64_t row = first; row < end; ++row) {
      const float* values = work.values + row * work.cols;
      const auto load = [&](int64_t col) HWY_ATTR { return hn::LoadU(d, values + col); };
      float* kept = scales ? &scaled[(row - first) * work.cols] : nullptr;
      const auto scale = [&](int64_t col) HWY_ATTR {
        const auto result = hn::Add(hn::Mul(load(col), hn::LoadU(d, work.scale + col)),
                                    hn::LoadU(d, work.shift + col));
        hn::StoreU(result, d, kept + col);
        return result;
      };
      const Range range =
          scales ? ExtremesOfRow(kept, work.cols, scale) : ExtremesOfRow(values, work.cols, load);
      work.min[row] = range.min;
      work.max[row] = range.max;
    }
    for (int64_t row = first; row < end; ++row) {
      encodings[row - first] = Uint8EncodingOf({work.min[row], work.max[row]});
    }
    for (int64_t row = first; row < end; ++row) {
      RoundRow(scales ? &scaled[(row - first) * work.cols] : work.values + row * work.cols,
               work.cols, encodings[row - first],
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

bool TryQuantizeRows(const RowRounding& work) {
  return REQUANT_DISPATCH_WIDE_IF(work.cols >= 16, RoundRows)(work);
}

}  // namespace requant::kernel::simd
#endif
