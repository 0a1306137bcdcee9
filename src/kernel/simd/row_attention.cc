#include "kernel/attention/row_attention.h"

#include <array>
#include <cmath>

#include "core/strided.h"
#include "kernel/matmul/micro_kernel.h"
#include "kernel/matmul/row_product.h"
#include "kernel/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/row_attention.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

#include "kernel/simd/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {
namespace {

using namespace row_product;
using Room = RowAttentionRoom;

using D = hn::CappedTag<float, kPanelCols>;
using V = hn::Vec<D>;
constexpr D kD;
constexpr hn::RebindToSigned<D> kInts;
constexpr hn::RebindToUnsigned<D> kBits;
constexpr int64_t kLanes = hn::MaxLanes(kD);

/// Sizes compare as these integers do, and NaN as the largest.
HWY_INLINE auto SizeBits(V values) { return hn::BitCast(kInts, hn::Abs(values)); }

/// The last 16 bits are the nearest whole number.
HWY_INLINE auto CodeBits(V steps) {
  return hn::BitCast(kBits, hn::Add(steps, hn::Set(kD, 0x1.8p23F)));
}

HWY_INLINE void StoreCodes(V steps, int16_t* codes) {
  const hn::Rebind<uint16_t, D> words;
  hn::StoreU(hn::TruncateTo(words, CodeBits(steps)), words, reinterpret_cast<uint16_t*>(codes));
}

/// Turns the largest sizes into scales. Returns whether they are finite.
HWY_INLINE bool MakeScales(int64_t count, float* __restrict scales, float* __restrict inverses) {
  int finite = 1;
  for (int64_t i = 0; i < count; ++i) {
    finite &= static_cast<int>(scales[i] < INFINITY);
    scales[i] = ScaleFor(scales[i]);
    inverses[i] = 1 / scales[i];
  }
  return finite != 0;
}

class Head {
 public:
  Head(const Attention& work, const HeadGroup& group, std::byte* scratch)
      : work_(work), group_(group), room_(work, group.heads, scratch) {
    const int64_t next_head = std::min(group.first_head + group.heads, work.heads - 1);
    values_ = work.values.At(group.sample, group.first_head, 0);
    results_ = work.out.At(group.sample, group.first_head, 0);
    next_queries_ = work.queries.At(group.sample, next_head, 0);
    next_keys_ = work.keys.At(group.sample, next_head, 0);
    std::fill_n(room_.zeros, std::max(room_.line, work.value_width), 0);
  }

  bool Attend() {
    if (!RoundQueries() || !RoundKeys()) return false;
    std::fill_n(room_.used, room_.line, 0);
    for (int64_t first = 0; first < room_.rows; first += room_.block_rows) {
      if (!MakeShares(first, std::min(room_.block_rows, room_.rows - first))) return false;
    }
    if (!RoundValues()) return false;
    for (int64_t first = 0; first < room_.rows; first += Room::kMostRows) {
      WriteResults(first, std::min(Room::kMostRows, room_.rows - first));
    }
    return true;
  }

 private:
  /// Steps through the rows of the group: by tokens, and then by heads.
  struct Cursor {
    template <class T>
    T* In(const HeadRows<T>& rows) const {
      return rows.data == nullptr ? nullptr : rows.At(sample, head, token);
    }
    void Advance() {
      if (++token < tokens) return;
      token = 0;
      ++head;
    }

    int64_t sample;
    int64_t head;
    int64_t token;
    int64_t tokens;
  };

  Cursor CursorAt(int64_t row) const {
    const int64_t tokens = work_.query_count;
    return {group_.sample, group_.first_head + row / tokens, row % tokens, tokens};
  }

  bool RoundRows(const float* rows, int64_t step, int64_t count, float factor, int16_t* codes,
                 float* scales) const {
    const int64_t width = work_.width;
    float* inverses = room_.inverses;
    const V gain = hn::Set(kD, factor);
    for (int64_t row = 0; row < count; ++row) {
      auto largest = hn::Zero(kInts);
      for (int64_t i = 0; i < width; i += kLanes) {
        largest = hn::Max(largest, SizeBits(hn::Mul(hn::LoadU(kD, rows + row * step + i), gain)));
      }
      scales[row] = hn::GetLane(hn::BitCast(kD, hn::MaxOfLanes(kInts, largest)));
    }
    if (!MakeScales(count, scales, inverses)) return false;
    int32_t* used = room_.used;
    for (int64_t i = 0; i < width; i += kLanes) {
      auto any = hn::Load(kInts, used + i);
      for (int64_t row = 0; row < count; ++row) {
        const V values = hn::Mul(hn::LoadU(kD, rows + row * step + i), gain);
        any = hn::Or(any, SizeBits(values));
        StoreCodes(hn::Mul(values, hn::Set(kD, inverses[row])), codes + row * width + i);
      }
      hn::Store(any, kInts, used + i);
    }
    return true;
  }

  bool RoundQueries() const {
    std::fill_n(room_.used, work_.width, 0);
    for (int64_t row = 0; row < room_.rows; row += work_.query_count) {
      if (!RoundRows(CursorAt(row).In(work_.queries), work_.queries.token_step, work_.query_count,
                     work_.query_scale, room_.query_codes + row * work_.width,
                     room_.query_scales + row)) {
        return false;
      }
    }
    return std::count(room_.used, room_.used + work_.width, 0) == 0;
  }

  bool RoundKeys() const {
    const int64_t keys = work_.key_count;
    if (!RoundRows(CursorAt(0).In(work_.keys), work_.keys.token_step, keys, work_.key_scale,
                   room_.key_codes, room_.key_scales)) {
      return false;
    }
    std::fill(room_.key_codes + keys * work_.width, room_.key_codes + room_.line * work_.width, 0);
    std::fill(room_.key_scales + keys, room_.key_scales + room_.line, 0);
    const int64_t steps = work_.width / 2;
    CopyStrided({room_.line / kPanelCols, steps, kPanelCols}, kStepBytes,
                {room_.key_codes, {steps * kPanelCols, 1, steps}},
                {room_.panels, {steps * kPanelCols, kPanelCols, 1}});
    return true;
  }

  /// Most queries have the bias and the mask of the one before.
  HWY_INLINE void ReadBiasAndMask(const Cursor& query) {
    const float* bias = query.In(work_.bias);
    const bool* mask = query.In(work_.mask);
    if (has_addends_ && bias == bias_ && mask == mask_) return;
    has_addends_ = true;
    bias_ = bias;
    mask_ = mask;
    const int64_t keys = work_.key_count;
    float* __restrict addends = room_.addends;
    uint32_t* __restrict kept = room_.kept;
    if (bias == nullptr || work_.bias.element_step == 0) {
      std::fill_n(addends, keys, bias == nullptr ? 0 : *bias);
    } else {
      for (int64_t key = 0; key < keys; ++key) addends[key] = bias[key * work_.bias.element_step];
    }
    std::fill_n(kept, keys, UINT32_MAX);
    std::fill(kept + keys, kept + room_.line, 0);
    std::fill(addends + keys, addends + room_.line, -INFINITY);
    if (mask == nullptr) return;
    // As bytes, since compilers do not vectorize loads of bool.
    const auto* seen = reinterpret_cast<const uint8_t*>(mask);
    const int64_t step = work_.mask.element_step;
    const float fill = work_.fill;
    for (int64_t key = 0; key < keys; ++key) {
      kept[key] = seen[key * step] != 0 ? UINT32_MAX : 0;
      addends[key] = seen[key * step] != 0 ? addends[key] : fill;
    }
  }

  /// Returns the largest.
  template <bool kDivides>
  HWY_INLINE float WriteLogits(const int32_t* sums, float query_scale, float scale,
                               float* logits) const {
    const Room room = room_;
    const V divisor = hn::Set(kD, work_.divisor);
    V most = hn::Set(kD, -INFINITY);
    for (int64_t key = 0; key < room.line; key += kLanes) {
      const V step = hn::Mul(hn::Set(kD, query_scale), hn::Load(kD, room.key_scales + key));
      const V score = hn::Mul(hn::ConvertTo(kD, hn::Load(kInts, sums + key)), step);
      V logit = hn::Mul(score, hn::Set(kD, scale));
      if constexpr (kDivides) logit = hn::Div(logit, divisor);
      logit = hn::And(logit, hn::BitCast(kD, hn::Load(kBits, room.kept + key)));
      logit = hn::Add(logit, hn::Load(kD, room.addends + key));
      hn::Store(logit, kD, logits + key);
      most = hn::Max(most, logit);
    }
    return hn::GetLane(hn::MaxOfLanes(kD, most));
  }

  /// A head's rows are short and far apart, so the processor would wait for each. They come while
  /// the softmax computes: this head's values and results, and the next one's queries and keys.
  HWY_INLINE void Prefetch(int64_t token) const {
    const auto fetch = [token](const float* first, int64_t step, int64_t count, int64_t width) {
      for (int64_t col = 0; token < count && col < width; col += kPanelCols) {
        __builtin_prefetch(first + token * step + col, 0, 2);
        // GCC takes a loop of nothing but prefetches for one without effect.
        asm volatile("");
      }
    };
    const Attention& w = work_;
    fetch(values_, w.values.token_step, w.key_count, w.value_width);
    fetch(results_, w.out.token_step, w.query_count, w.value_width);
    fetch(next_queries_, w.queries.token_step, w.query_count, w.width);
    fetch(next_keys_, w.keys.token_step, w.key_count, w.width);
  }

  bool MakeShares(int64_t first, int64_t count) {
    const Room room = room_;
    const int64_t line = room.line;
    kernel_.multiply({reinterpret_cast<const uint8_t*>(room.query_codes + first * work_.width),
                      2 * work_.width, count, reinterpret_cast<const std::byte*>(room.panels),
                      work_.width / 2, room.zeros, room.sums, line},
                     line / kPanelCols);
    // The inverse of a power of two is exact.
    int exponent = 0;
    const bool is_exact = std::frexp(work_.divisor, &exponent) == 0.5F && std::abs(exponent) < 64;
    const bool divides = work_.divisor != 1 && (work_.scale != 1 || !is_exact);
    const float scale = divides ? work_.scale : work_.scale / work_.divisor;
    std::array<float, Room::kMostRows> most;
    Cursor query = CursorAt(first);
    for (int64_t row = 0; row < count; ++row, query.Advance()) {
      ReadBiasAndMask(query);
      const float step = room.query_scales[first + row];
      float* logits = room.logits + row * line;
      most[row] = divides ? WriteLogits<true>(room.sums + row * line, step, scale, logits)
                          : WriteLogits<false>(room.sums + row * line, step, scale, logits);
    }
    const V gain = hn::Set(kD, 1.44269504F);
    for (int64_t row = 0; row < count; ++row) {
      Prefetch(first + row);
      const V largest = hn::Set(kD, most[row]);
      for (float* at = room.logits + row * line; at < room.logits + (row + 1) * line;
           at += kLanes) {
        hn::Store(Power(hn::Load(kD, at), largest, gain), kD, at);
      }
    }
    // The largest power is 1, so the factor that makes shares of the powers is the largest share.
    std::array<float, Room::kMostRows> factors;
    float* scales = room.share_scales + first;
    const int64_t summed =
        work_.padded_sum ? RoundUp(work_.key_count, softmax::kPartials) : work_.key_count;
    for (int64_t row = 0; row < count; ++row) {
      scales[row] = factors[row] = 1 / SumAlong(room.logits + row * line, summed);
    }
    if (!MakeScales(count, scales, room.inverses)) return false;
    for (int64_t key = 0; key < line; key += kLanes) {
      auto any = hn::Load(kInts, room.used + key);
      for (int64_t row = 0; row < count; ++row) {
        const V shares =
            hn::Mul(hn::Load(kD, room.logits + row * line + key), hn::Set(kD, factors[row]));
        any = hn::Or(any, hn::BitCast(kInts, shares));
        StoreCodes(hn::Mul(shares, hn::Set(kD, room.inverses[row])),
                   room.share_codes + (first + row) * line + key);
      }
      hn::Store(any, kInts, room.used + key);
    }
    return true;
  }

  /// Each kStepsPerSum steps have panels of their own.
  bool RoundValues() const {
    const Room room = room_;
    const int64_t keys = work_.key_count;
    const int64_t width = work_.value_width;
    const int64_t stride = work_.values.token_step;
    const auto* nothing = reinterpret_cast<const float*>(room.zeros);
    const auto row_of = [&](int64_t key) {
      return room.used[key] != 0 ? values_ + key * stride : nothing;
    };
    for (int64_t col = 0; col < width; col += kLanes) {
      auto largest = hn::Zero(kInts);
      for (int64_t key = 0; key < keys; ++key) {
        largest = hn::Max(largest, SizeBits(hn::LoadU(kD, row_of(key) + col)));
      }
      hn::Store(hn::BitCast(kD, largest), kD, room.value_scales + col);
    }
    if (!MakeScales(width, room.value_scales, room.inverses)) return false;
    const int64_t all_steps = CeilDiv<int64_t>(keys, 2);
    for (int64_t step = 0; step < all_steps; ++step) {
      const int64_t first = step - step % kStepsPerSum;
      const int64_t steps = std::min(kStepsPerSum, all_steps - first);
      uint32_t* line = room.panels + first * width + (step - first) * kPanelCols;
      const float* even = row_of(2 * step);
      const float* odd = row_of(2 * step + 1);
      for (int64_t col = 0; col < width; col += kLanes) {
        const V inverse = hn::Load(kD, room.inverses + col);
        const auto low = CodeBits(hn::Mul(hn::LoadU(kD, even + col), inverse));
        const auto high = CodeBits(hn::Mul(hn::LoadU(kD, odd + col), inverse));
        const int64_t lane = col & (kPanelCols - 1);
        hn::Store(hn::Or(hn::And(low, hn::Set(kBits, 0xFFFF)), hn::ShiftLeft<16>(high)), kBits,
                  line + (col - lane) * steps + lane);
      }
    }
    return true;
  }

  void WriteResults(int64_t first, int64_t count) const {
    const Room room = room_;
    const int64_t width = work_.value_width;
    const int64_t all_steps = CeilDiv<int64_t>(work_.key_count, 2);
    for (int64_t step = 0; step < all_steps; step += kStepsPerSum) {
      const int64_t steps = std::min(kStepsPerSum, all_steps - step);
      kernel_.multiply(
          {reinterpret_cast<const uint8_t*>(room.share_codes + first * room.line + 2 * step),
           2 * room.line, count, reinterpret_cast<const std::byte*>(room.panels + step * width),
           steps, room.zeros, room.sums, width},
          width / kPanelCols);
      Cursor query = CursorAt(first);
      for (int64_t row = 0; row < count; ++row, query.Advance()) {
        float* out = query.In(work_.out);
        const V scale = hn::Set(kD, room.share_scales[first + row]);
        for (int64_t col = 0; col < width; col += kLanes) {
          V total = hn::ConvertTo(kD, hn::Load(kInts, room.sums + row * width + col));
          if (step > 0) total = hn::Add(total, hn::LoadU(kD, out + col));
          if (step + steps == all_steps) {
            total = hn::Mul(total, hn::Mul(scale, hn::Load(kD, room.value_scales + col)));
          }
          hn::StoreU(total, kD, out + col);
        }
      }
    }
  }

  const MicroKernel& kernel_ = ChooseWideMicroKernel(ActiveIsa());
  const Attention& work_;
  HeadGroup group_;
  Room room_;
  const float* values_;
  const float* results_;
  const float* next_queries_;
  const float* next_keys_;
  bool has_addends_ = false;
  const float* bias_ = nullptr;
  const bool* mask_ = nullptr;
};

}  // namespace

bool AttendByRows(const Attention& work, const HeadGroup& group, std::byte* scratch) {
  return Head(work, group, scratch).Attend();
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(AttendByRows);

size_t RowAttentionBytes(const Attention& work, int64_t heads) {
  const bool suits = work.key_count > 0 && work.width > 0 &&
                     work.width <= 2 * row_product::kStepsPerSum && work.width % kPanelCols == 0 &&
                     work.value_width % kPanelCols == 0;
  return suits ? RowAttentionRoom(work, heads, nullptr).bytes() : 0;
}

bool TryAttendByRows(const Attention& work, const HeadGroup& group, std::byte* scratch) {
  return REQUANT_DISPATCH(AttendByRows)(work, group, scratch);
}

}  // namespace requant::kernel::simd
#endif
