// Rounds vectors of results and stores them. Highway includes this file once for each target.

#if defined(REQUANT_SIMD_SINKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REQUANT_SIMD_SINKS_INL_H_
#undef REQUANT_SIMD_SINKS_INL_H_
#else
#define REQUANT_SIMD_SINKS_INL_H_
#endif

#include <hwy/highway.h>

#include "kernel/elementwise/combine.h"
#include "kernel/x86/narrower.h"

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Each sink has Store for one vector of any length, and Store4 for four whole ones. `Sink4` gives
/// the second in terms of the first.
template <class Derived>
struct Sink4 {
  template <class D, class V>
  HWY_INLINE void Store4(D d, V v0, V v1, V v2, V v3, int64_t index) const {
    const auto& sink = static_cast<const Derived&>(*this);
    const auto lanes = static_cast<int64_t>(hn::Lanes(d));
    sink.Store(d, v0, index);
    sink.Store(d, v1, index + lanes);
    sink.Store(d, v2, index + 2 * lanes);
    sink.Store(d, v3, index + 3 * lanes);
  }
};

class FloatSink : public Sink4<FloatSink> {
 public:
  explicit FloatSink(const Sink& sink) : data_(static_cast<float*>(sink.data)) {}

  template <class D, class V>
  HWY_INLINE void Store(D d, V results, int64_t index) const {
    hn::StoreU(results, d, data_ + index);
  }

 private:
  float* data_;
};

/// For a zero point of 0.
class Int32Sink : public Sink4<Int32Sink> {
 public:
  explicit Int32Sink(const Sink& sink)
      : data_(static_cast<int32_t*>(sink.data)), encoding_(sink.encoding) {}

  template <class D, class V>
  HWY_INLINE void Store(D /*d*/, V results, int64_t index) const {
    const hn::RebindToSigned<D> di;
    const auto codes = hn::Max(hn::NearestInt(results), hn::Set(di, encoding_.lowest));
    hn::StoreU(hn::Min(codes, hn::Set(di, encoding_.highest)), di, data_ + index);
  }

 private:
  int32_t* data_;
  Encoding encoding_;
};

/// For a zero point of 0.
class Int16Sink : public Sink4<Int16Sink> {
 public:
  explicit Int16Sink(const Sink& sink)
      : data_(static_cast<int16_t*>(sink.data)),
        lowest_(static_cast<float>(sink.encoding.lowest)),
        highest_(static_cast<float>(sink.encoding.highest)) {}

  template <class D, class V>
  HWY_INLINE void Store(D d, V results, int64_t index) const {
    const hn::RebindToSigned<D> di;
    const hn::Rebind<int16_t, D> dw;
    const V clamped = hn::Min(hn::Max(results, hn::Set(d, lowest_)), hn::Set(d, highest_));
    const V rounder = hn::Set(d, 0x1.8p23F);
    const auto codes =
        hn::Sub(hn::BitCast(di, hn::Add(clamped, rounder)), hn::BitCast(di, rounder));
    hn::StoreU(hn::DemoteTo(dw, codes), dw, data_ + index);
  }

 private:
  int16_t* data_;
  float lowest_;
  float highest_;
};

/// For int8 and uint8 alike.
class ByteSink : public Sink4<ByteSink> {
 public:
  explicit ByteSink(const Sink& sink)
      : data_(static_cast<uint8_t*>(sink.data)),
        lowest_(static_cast<float>(sink.encoding.lowest - sink.encoding.zero_point)),
        highest_(static_cast<float>(sink.encoding.highest - sink.encoding.zero_point)),
        encoding_(sink.encoding) {}

  template <class D, class V>
  HWY_INLINE void Store(D d, V results, int64_t index) const {
    const hn::RebindToUnsigned<D> du;
    const hn::Rebind<uint8_t, D> db;
    // Adding 1.5 * 2^23 rounds to nearest even, and leaves the integer in the lowest bits.
    const V clamped = hn::Min(hn::Max(results, hn::Set(d, lowest_)), hn::Set(d, highest_));
    const auto steps = hn::BitCast(du, hn::Add(clamped, hn::Set(d, 0x1.8p23F)));
    const auto codes = hn::Add(steps, hn::Set(du, static_cast<uint32_t>(encoding_.zero_point)));
    hn::StoreU(hn::TruncateTo(db, codes), db, data_ + index);
  }

#if HWY_TARGET == HWY_AVX2
  template <class D, class V>
  HWY_INLINE void Store4(D /*d*/, V v0, V v1, V v2, V v3, int64_t index) const {
    const __m256 steps[4] = {v0.raw, v1.raw, v2.raw, v3.raw};
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(data_ + index),
                        x86::Narrower(encoding_).Codes(steps));
  }
#elif HWY_TARGET == HWY_AVX3
  template <class D, class V>
  HWY_INLINE void Store4(D /*d*/, V v0, V v1, V v2, V v3, int64_t index) const {
    const __m512 steps[4] = {v0.raw, v1.raw, v2.raw, v3.raw};
    _mm512_storeu_si512(data_ + index, x86::Narrower512(encoding_).Codes(steps));
  }
#endif

 private:
  uint8_t* data_;
  float lowest_;  // Both less the zero point.
  float highest_;
  Encoding encoding_;
};

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#endif
