#include <algorithm>
#include <cmath>

#include "kernel/softmax_block.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/softmax.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace softmax;

using D = hn::CappedTag<float, kPartials>;
using V = hn::Vec<D>;
constexpr D kD;
constexpr int64_t kLanes = hn::MaxLanes(kD);

/// 2^((x - most) * gain)
HWY_INLINE V Power(V x, V most, V gain) {
  const V exponent = hn::Mul(hn::Sub(x, most), gain);
  const V rounded = hn::Add(exponent, hn::Set(kD, kRounder));
  const V f = hn::Sub(exponent, hn::Sub(rounded, hn::Set(kD, kRounder)));
  const V square = hn::Mul(f, f);
  const V middle = hn::Add(hn::Set(kD, kSeries[1]), hn::Mul(hn::Set(kD, kSeries[2]), f));
  const V top = hn::Add(hn::Set(kD, kSeries[3]), hn::Mul(hn::Set(kD, kSeries[4]), f));
  const V higher = hn::Add(middle, hn::Mul(square, top));
  const V series = hn::Add(hn::Mul(hn::Set(kD, kSeries[0]), f), hn::Mul(square, higher));
  const V whole_power =
      hn::BitCast(kD, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), rounded)));
  return hn::IfThenZeroElse(hn::Lt(exponent, hn::Set(kD, kLeastExponent)),
                            hn::Mul(hn::Add(hn::Set(kD, 1), series), whole_power));
}

// ---- Along: a vector holds neighbours in a dense line of at least kLanes elements. ----
// The last vector of a line overlaps the one before. It is read first, as `out` may be `in`.

HWY_INLINE float MaxAlong(const float* in, int64_t length) {
  V even = hn::LoadU(kD, in);
  V odd = hn::LoadU(kD, in + length - kLanes);
  int64_t i = kLanes;
  for (; i + 2 * kLanes < length; i += 2 * kLanes) {
    even = hn::Max(even, hn::LoadU(kD, in + i));
    odd = hn::Max(odd, hn::LoadU(kD, in + i + kLanes));
  }
  if (i + kLanes < length) even = hn::Max(even, hn::LoadU(kD, in + i));
  return hn::GetLane(hn::MaxOfLanes(kD, hn::Max(even, odd)));
}

/// Returns the sum of the powers.
HWY_INLINE float WritePowersAlong(const float* in, int64_t length, V most, V gain, float* out) {
  const int64_t whole = length - length % kPartials;
  const V last = hn::LoadU(kD, in + length - kLanes);
  float sum = 0;
  for (int64_t start = 0; start < whole; start += kRunLength) {
    const int64_t end = std::min(whole, start + kRunLength);
    V partials = hn::Zero(kD);
    for (int64_t i = start; i < end; i += kLanes) {
      const V power = Power(hn::LoadU(kD, in + i), most, gain);
      hn::StoreU(power, kD, out + i);
      partials = hn::Add(partials, power);
    }
    std::array<float, kPartials> lanes{};
    hn::StoreU(partials, kD, lanes.data());
    sum += Fold(lanes);
  }
  if (whole < length) hn::StoreU(Power(last, most, gain), kD, out + length - kLanes);
  for (int64_t i = whole; i < length; ++i) sum += out[i];
  return sum;
}

HWY_INLINE void ScaleAlong(float* line, int64_t length, V factor) {
  const V last = hn::LoadU(kD, line + length - kLanes);
#pragma GCC unroll 4
  for (int64_t i = 0; i + kLanes < length; i += kLanes) {
    hn::StoreU(hn::Mul(hn::LoadU(kD, line + i), factor), kD, line + i);
  }
  hn::StoreU(hn::Mul(last, factor), kD, line + length - kLanes);
}

void SoftmaxAlong(const SoftmaxBlock& block) {
  // Each step is taken for several lines, so that none waits for the reduction just before it.
  constexpr int64_t kGroup = 16;
  const int64_t length = block.lines.length;
  const V gain = hn::Set(kD, block.gain);
  std::array<float, kGroup> most;
  std::array<float, kGroup> inverse;
  for (int64_t first = 0; first < block.lines.outer; first += kGroup) {
    const int64_t count = std::min(kGroup, block.lines.outer - first);
    const float* in = block.in + first * length;
    float* out = block.out + first * length;
    for (int64_t k = 0; k < count; ++k) most[k] = MaxAlong(in + k * length, length);
    for (int64_t k = 0; k < count; ++k) {
      inverse[k] = 1 / WritePowersAlong(in + k * length, length, hn::Set(kD, most[k]), gain,
                                        out + k * length);
    }
    for (int64_t k = 0; k < count; ++k) {
      ScaleAlong(out + k * length, length, hn::Set(kD, inverse[k]));
    }
  }
}

// ---- Across: each lane has a line of its own. ----

HWY_INLINE V SumAcross(const float* lines, int64_t length, int64_t stride) {
  const int64_t whole = length - length % kPartials;
  V sum = hn::Zero(kD);
  for (int64_t start = 0; start < whole; start += kRunLength) {
    std::array<V, kPartials> partials;
    for (V& partial : partials) partial = hn::Zero(kD);
    for (int64_t i = start; i < std::min(whole, start + kRunLength); i += kPartials) {
      for (int64_t k = 0; k < kPartials; ++k) {
        partials[k] = hn::Add(partials[k], hn::LoadU(kD, lines + (i + k) * stride));
      }
    }
    for (int64_t half = kPartials / 2; half > 0; half /= 2) {
      for (int64_t k = 0; k < half; ++k) partials[k] = hn::Add(partials[k], partials[k + half]);
    }
    sum = hn::Add(sum, partials[0]);
  }
  for (int64_t i = whole; i < length; ++i) sum = hn::Add(sum, hn::LoadU(kD, lines + i * stride));
  return sum;
}

/// `vectors` times kLanes lines that lie side by side.
HWY_NOINLINE void SoftmaxAcross(const float* in, int64_t length, int64_t stride, int64_t vectors,
                                float gain, float* out) {
  const int64_t end = length * stride;
  for (int64_t col = 0; col < vectors * kLanes; col += kLanes) {
    V most = hn::Set(kD, -INFINITY);
    for (int64_t i = col; i < end; i += stride) most = hn::Max(most, hn::LoadU(kD, in + i));
    for (int64_t i = col; i < end; i += stride) {
      hn::StoreU(Power(hn::LoadU(kD, in + i), most, hn::Set(kD, gain)), kD, out + i);
    }
  }
  for (int64_t col = 0; col < vectors * kLanes; col += kLanes) {
    const V inverse = hn::Div(hn::Set(kD, 1), SumAcross(out + col, length, stride));
    for (int64_t i = col; i < end; i += stride) {
      hn::StoreU(hn::Mul(hn::LoadU(kD, out + i), inverse), kD, out + i);
    }
  }
}

/// Collects lines that fill no vector where they lie, and copies them side by side.
class Stage {
 public:
  static constexpr int64_t kLongestLine = 1024;

  explicit Stage(const SoftmaxBlock& block)
      : block_(block), capacity_(block.lines.length <= kRoom / kMostLines ? kMostLines : kLanes) {}

  void Add(int64_t offset) {
    offsets_[count_++] = offset;
    if (count_ == capacity_) Flush();
  }

  void Flush() {
    if (count_ == 0) return;
    // The last line is repeated to fill its vector.
    for (; count_ % kLanes != 0; ++count_) offsets_[count_] = offsets_[count_ - 1];
    const int64_t length = block_.lines.length;
    const int64_t stride = block_.lines.inner;
    const int64_t count = count_;
    for (int64_t first = 0; first < count; first += kLanes) {
      for (int64_t i = 0; i < length; ++i) {
        for (int64_t k = first; k < first + kLanes; ++k) {
          values_[i * count + k] = block_.in[offsets_[k] + i * stride];
        }
      }
    }
    SoftmaxAcross(values_.data(), length, count, count / kLanes, block_.gain, values_.data());
    for (int64_t first = 0; first < count; first += kLanes) {
      for (int64_t i = 0; i < length; ++i) {
        for (int64_t k = first; k < first + kLanes; ++k) {
          block_.out[offsets_[k] + i * stride] = values_[i * count + k];
        }
      }
    }
    count_ = 0;
  }

 private:
  static constexpr int64_t kMostLines = 64;
  static constexpr int64_t kRoom = kLongestLine * kPartials;

  const SoftmaxBlock& block_;
  int64_t capacity_;
  int64_t count_ = 0;
  std::array<int64_t, kMostLines> offsets_;
  alignas(64) std::array<float, kRoom> values_;
};

}  // namespace

void SoftmaxOfBlock(const SoftmaxBlock& block) {
  const Lines& lines = block.lines;
  if (kLanes == kPartials && lines.inner == 1 && lines.length >= 2 * kLanes) {
    SoftmaxAlong(block);
    return;
  }
  const int64_t vectors = block.cols / kLanes;
  Stage stage(block);
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    const int64_t first = outer * lines.length * lines.inner;
    if (vectors > 0) {
      SoftmaxAcross(block.in + first, lines.length, lines.inner, vectors, block.gain,
                    block.out + first);
    }
    for (int64_t line = first + vectors * kLanes; line < first + block.cols; ++line) {
      if (lines.length <= Stage::kLongestLine) {
        stage.Add(line);
      } else {
        reference::Softmax(
            {{1, lines.length, lines.inner}, 1, block.gain, block.in + line, block.out + line});
      }
    }
  }
  stage.Flush();
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(SoftmaxOfBlock);

void Softmax(const SoftmaxBlock& block) { HWY_DYNAMIC_DISPATCH(SoftmaxOfBlock)(block); }

}  // namespace requant::kernel::simd
#endif
