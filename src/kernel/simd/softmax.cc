#include <algorithm>
#include <cmath>

#include "kernel/reduction/softmax_block.h"
#include "kernel/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/softmax.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

#include "kernel/simd/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {
namespace {

using namespace softmax;

using D = hn::CappedTag<float, kPartials>;
using V = hn::Vec<D>;
constexpr D kD;
constexpr int64_t kLanes = hn::MaxLanes(kD);

// ---- Along: a vector holds neighbours in a dense line that fills at least one. ----
// The last vector of a line overlaps the one before. It is read first, as `out` may be `in`.

constexpr hn::ScalableTag<float> kWide;
using Wide = hn::Vec<hn::ScalableTag<float>>;
constexpr int64_t kWideLanes = hn::MaxLanes(kWide);

HWY_INLINE float MaxAlong(const float* in, int64_t length) {
  Wide even = hn::LoadU(kWide, in);
  Wide odd = hn::LoadU(kWide, in + length - kWideLanes);
  int64_t i = kWideLanes;
  for (; i + 2 * kWideLanes < length; i += 2 * kWideLanes) {
    even = hn::Max(even, hn::LoadU(kWide, in + i));
    odd = hn::Max(odd, hn::LoadU(kWide, in + i + kWideLanes));
  }
  if (i + kWideLanes < length) even = hn::Max(even, hn::LoadU(kWide, in + i));
  return hn::GetLane(hn::MaxOfLanes(kWide, hn::Max(even, odd)));
}

template <class Map>
HWY_INLINE void MapAlong(const float* in, int64_t length, float* out, const Map& map) {
  const Wide last = hn::LoadU(kWide, in + length - kWideLanes);
#pragma GCC unroll 2
  for (int64_t i = 0; i + kWideLanes < length; i += kWideLanes) {
    hn::StoreU(map(hn::LoadU(kWide, in + i)), kWide, out + i);
  }
  hn::StoreU(map(last), kWide, out + length - kWideLanes);
}

void SoftmaxAlong(const SoftmaxBlock& block) {
  // Each step is taken for several lines, so that none waits for the reduction just before it.
  constexpr int64_t kGroup = 16;
  const int64_t length = block.lines.length;
  const Wide gain = hn::Set(kWide, block.gain);
  std::array<float, kGroup> most;
  std::array<float, kGroup> inverse;
  for (int64_t first = 0; first < block.lines.outer; first += kGroup) {
    const int64_t count = std::min(kGroup, block.lines.outer - first);
    const float* in = block.in + first * length;
    float* out = block.out + first * length;
    for (int64_t k = 0; k < count; ++k) most[k] = MaxAlong(in + k * length, length);
    for (int64_t k = 0; k < count; ++k) {
      const Wide largest = hn::Set(kWide, most[k]);
      MapAlong(in + k * length, length, out + k * length,
               [&](Wide x) HWY_ATTR { return Power(x, largest, gain); });
      inverse[k] = 1 / SumAlong(out + k * length, length);
    }
    for (int64_t k = 0; k < count; ++k) {
      const Wide factor = hn::Set(kWide, inverse[k]);
      MapAlong(out + k * length, length, out + k * length,
               [&](Wide power) HWY_ATTR { return hn::Mul(power, factor); });
    }
  }
}

// ---- Across: each lane has a line of its own. ----

HWY_INLINE V SumAcross(const float* lines, int64_t length, int64_t stride) {
  const int64_t whole = length - length % kPartials;
  V sum = hn::Zero(kD);
  for (int64_t start = 0; start < whole; start += kRunLength) {
    std::array<V, kPartials> partials{};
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

// ---- Short dense lines are transposed, and then taken across. ----

/// From here on, a line pays for the two reductions that it needs when it is taken along.
constexpr int64_t kLongLine = 48;

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
/// Of 8 by 8 elements.
HWY_INLINE void Transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::Half<D> half;
  for (int64_t col = 0; col < 8; col += 4) {
    // With rows i and i + 4 in one vector, what is left is a 4 by 4 transpose in each half.
    const auto rows = [&](int64_t i) HWY_ATTR {
      return hn::Combine(kD, hn::LoadU(half, from + (i + 4) * from_stride + col),
                         hn::LoadU(half, from + i * from_stride + col));
    };
    const V even_low = hn::InterleaveLower(kD, rows(0), rows(2));
    const V even_high = hn::InterleaveUpper(kD, rows(0), rows(2));
    const V odd_low = hn::InterleaveLower(kD, rows(1), rows(3));
    const V odd_high = hn::InterleaveUpper(kD, rows(1), rows(3));
    hn::StoreU(hn::InterleaveLower(kD, even_low, odd_low), kD, to + col * to_stride);
    hn::StoreU(hn::InterleaveUpper(kD, even_low, odd_low), kD, to + (col + 1) * to_stride);
    hn::StoreU(hn::InterleaveLower(kD, even_high, odd_high), kD, to + (col + 2) * to_stride);
    hn::StoreU(hn::InterleaveUpper(kD, even_high, odd_high), kD, to + (col + 3) * to_stride);
  }
}

/// Returns how many lines it did, from the first on.
int64_t SoftmaxTransposed(const SoftmaxBlock& block) {
  constexpr int64_t kGroup = 4 * kLanes;
  const int64_t length = block.lines.length;
  const int64_t lines = block.lines.outer - block.lines.outer % kLanes;
  // A square of lines shorter than a vector runs on into the next ones, and at the end into
  // padding.
  alignas(64) std::array<float, kGroup * kLongLine> across;
  alignas(64) std::array<float, (kGroup + 1) * kLanes> padded{};
  const bool overruns = length < kLanes;
  for (int64_t first = 0; first < lines; first += kGroup) {
    const int64_t count = std::min(kGroup, lines - first);
    const auto for_each_square = [&](const auto& visit) HWY_ATTR {
      for (int64_t line = 0; line < count; line += kLanes) {
        for (int64_t i = 0; i < length; i += kLanes) {
          const int64_t start = overruns ? 0 : std::min(i, length - kLanes);
          visit(line * length + start, &across[start * count + line]);
        }
      }
    };
    const float* in = block.in + first * length;
    float* out = block.out + first * length;
    if (overruns) std::copy_n(in, count * length, padded.data());
    for_each_square([&](int64_t offset, float* square) HWY_ATTR {
      Transpose((overruns ? padded.data() : in) + offset, length, square, count);
    });
    SoftmaxAcross(across.data(), length, count, count / kLanes, block.gain, across.data());
    // Lines are written in order, so each overwrites what the one before ran on into.
    for_each_square([&](int64_t offset, const float* square) HWY_ATTR {
      Transpose(square, count, (overruns ? padded.data() : out) + offset, length);
    });
    if (overruns) std::copy_n(padded.data(), count * length, out);
  }
  return lines;
}
#else
int64_t SoftmaxTransposed(const SoftmaxBlock& /*block*/) { return 0; }
#endif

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
  const bool is_short = lines.length < (lines.outer < kLanes ? kWideLanes : kLongLine);
  if (lines.inner == 1 && !is_short) {
    SoftmaxAlong(block);
    return;
  }
  const int64_t vectors = block.cols / kLanes;
  Stage stage(block);
  const int64_t done = lines.inner == 1 ? SoftmaxTransposed(block) : 0;
  for (int64_t outer = done; outer < lines.outer; ++outer) {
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

void Softmax(const SoftmaxBlock& block) { REQUANT_DISPATCH(SoftmaxOfBlock)(block); }

}  // namespace requant::kernel::simd
#endif
