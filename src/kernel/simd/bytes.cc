// Each loop does the whole vectors, and hands the rest to the plain kernel.

#include "kernel/elementwise/bytes.h"

#include <optional>

#include "kernel/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/bytes.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
void ClampAs(const void* in, int64_t count, int32_t lowest, int32_t highest, void* out) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* from = static_cast<const T*>(in);
  auto* to = static_cast<T*>(out);
  const auto low = hn::Set(d, static_cast<T>(lowest));
  const auto high = hn::Set(d, static_cast<T>(highest));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(hn::Min(hn::Max(hn::LoadU(d, from + i), low), high), d, to + i);
  }
  reference::kByteKernels.clamp(from + i, DTypeOf<T>(), count - i, lowest, highest, to + i);
}

/// Goes on from `channel` in vectors of tag `d`, and returns where it stopped.
template <class D, class T>
int64_t MaxVectors(D d, const T* in, const Footprint footprint, int64_t channel, int64_t channels,
                   T* out) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; channel + lanes <= channels; channel += lanes) {
    auto largest = hn::Set(d, hwy::LowestValue<T>());
    footprint.ForEach([&](int64_t pixel) HWY_ATTR {
      largest = hn::Max(largest, hn::LoadU(d, in + pixel + channel));
    });
    hn::StoreU(largest, d, out + channel);
  }
  return channel;
}

template <class T>
void MaxAs(const void* in, const Footprint& footprint, int64_t channels, void* out) {
  const auto* from = static_cast<const T*>(in);
  auto* to = static_cast<T*>(out);
  int64_t done = MaxVectors(hn::ScalableTag<T>(), from, footprint, 0, channels, to);
  done = MaxVectors(hn::CappedTag<T, 8>(), from, footprint, done, channels, to);
  reference::kByteKernels.max(from + done, DTypeOf<T>(), footprint, channels - done, to + done);
}

template <class T>
void SumAs(const void* in, int32_t zero_point, const Footprint footprint, int64_t channels,
           int32_t* out) {
  const hn::ScalableTag<int32_t> d;
  const hn::Rebind<T, decltype(d)> narrow;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto* from = static_cast<const T*>(in);
  int64_t channel = 0;
  for (; channel + lanes <= channels; channel += lanes) {
    auto sums = hn::Set(d, static_cast<int32_t>(-zero_point * footprint.size()));
    footprint.ForEach([&](int64_t pixel) HWY_ATTR {
      sums = hn::Add(sums, hn::PromoteTo(d, hn::LoadU(narrow, from + pixel + channel)));
    });
    hn::StoreU(sums, d, out + channel);
  }
  reference::kByteKernels.sum(from + channel, DTypeOf<T>(), zero_point, footprint,
                              channels - channel, out + channel);
}

}  // namespace

void ClampCodes(const void* in, DType dtype, int64_t count, int32_t lowest, int32_t highest,
                void* out) {
  const auto clamp = dtype == DType::kUint8  ? ClampAs<uint8_t>
                     : dtype == DType::kInt8 ? ClampAs<int8_t>
                                             : ClampAs<int32_t>;
  clamp(in, count, lowest, highest, out);
}

void LookUpCodes(const uint8_t* in, int64_t count, const ByteTable& table, uint8_t* out) {
  int64_t i = 0;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // A shuffle looks up 16 entries, and gives 0 for an index with its top bit set. So 16 rounds each
  // count the codes down by 16, and a saturating add sets that bit for all but those from 0 to 15.
  const hn::ScalableTag<uint8_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; i + lanes <= count; i += lanes) {
    auto codes = hn::LoadU(d, in + i);
    auto found = hn::Zero(d);
    for (size_t first = 0; first < table.size(); first += 16) {
      const auto index = hn::SaturatedAdd(codes, hn::Set(d, 0x70));
      found = hn::Or(found, hn::TableLookupBytesOr0(hn::LoadDup128(d, &table[first]), index));
      codes = hn::Sub(codes, hn::Set(d, 16));
    }
    hn::StoreU(found, d, out + i);
  }
#endif
  reference::kByteKernels.look_up(in + i, count - i, table, out + i);
}

void MaxCodes(const void* in, DType dtype, const Footprint& footprint, int64_t channels,
              void* out) {
  (dtype == DType::kUint8 ? MaxAs<uint8_t> : MaxAs<int8_t>)(in, footprint, channels, out);
}

void SumCodes(const void* in, DType dtype, int32_t zero_point, const Footprint& footprint,
              int64_t channels, int32_t* out) {
  (dtype == DType::kUint8 ? SumAs<uint8_t> : SumAs<int8_t>)(in, zero_point, footprint, channels,
                                                            out);
}

/// For at least four vectors. Nothing if a value is not finite.
std::optional<Range> ExtremesIfFinite(const float* in, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto least = hn::LoadU(d, in);
  auto most = least;
  auto total = hn::Zero(d);
  for (int64_t next = 0; next < count; next += 4 * lanes) {
    const float* values = in + std::min(next, count - 4 * lanes);
    const auto a = hn::LoadU(d, values);
    const auto b = hn::LoadU(d, values + lanes);
    const auto c = hn::LoadU(d, values + 2 * lanes);
    const auto e = hn::LoadU(d, values + 3 * lanes);
    least = hn::Min(least, hn::Min(hn::Min(a, b), hn::Min(c, e)));
    most = hn::Max(most, hn::Max(hn::Max(a, b), hn::Max(c, e)));
    total = hn::Add(total, hn::Add(hn::Add(a, b), hn::Add(c, e)));
  }
  if (!hn::AllTrue(d, hn::IsFinite(total))) return std::nullopt;
  return Range{hn::GetLane(hn::MinOfLanes(d, least)), hn::GetLane(hn::MaxOfLanes(d, most))};
}

Range FiniteExtremes(const float* in, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (count >= 4 * lanes) {
    if (const std::optional<Range> extremes = ExtremesIfFinite(in, count)) return *extremes;
  }
  const auto above_all = hn::Set(d, INFINITY);
  const auto below_all = hn::Set(d, -INFINITY);
  auto least = above_all;
  auto most = below_all;
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto values = hn::LoadU(d, in + i);
    const auto finite = hn::Lt(hn::Abs(values), above_all);
    least = hn::Min(least, hn::IfThenElse(finite, values, above_all));
    most = hn::Max(most, hn::IfThenElse(finite, values, below_all));
  }
  const Range rest = reference::kByteKernels.extremes(in + i, count - i);
  return {std::min(rest.min, hn::GetLane(hn::MinOfLanes(d, least))),
          std::max(rest.max, hn::GetLane(hn::MaxOfLanes(d, most)))};
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(ClampCodes);
HWY_EXPORT(LookUpCodes);
HWY_EXPORT(MaxCodes);
HWY_EXPORT(SumCodes);
HWY_EXPORT(FiniteExtremes);

const ByteKernels kByteKernels{
    [](auto... args) {
      REQUANT_DISPATCH(ClampCodes)
      (args...);
    },
    [](const uint8_t* in, int64_t count, const ByteTable& table, uint8_t* out) {
      REQUANT_DISPATCH_WIDE_IF(count % 64 < 32, LookUpCodes)(in, count, table, out);
    },
    [](const void* in, DType dtype, const Footprint& footprint, int64_t channels, void* out) {
      REQUANT_DISPATCH_WIDE_IF(channels % 64 < 32, MaxCodes)(in, dtype, footprint, channels, out);
    },
    [](const void* in, DType dtype, int32_t zero_point, const Footprint& footprint,
       int64_t channels, int32_t* out) {
      REQUANT_DISPATCH_WIDE_IF(channels % 16 < 8, SumCodes)
      (in, dtype, zero_point, footprint, channels, out);
    },
    [](auto... args) { return REQUANT_DISPATCH(FiniteExtremes)(args...); }};

}  // namespace requant::kernel::simd
#endif
