// The usual epilogues, on a tile while it is in registers. Its stores then wait for memory while
// the next tile is multiplied.

#ifdef __x86_64__

#include <array>

#include "kernel/x86/sum_rounder.h"
#include "kernel/x86/vnni.h"

namespace requant::kernel::x86 {
namespace {

using Bytes512 = Vnni512<DType::kUint8>;
using Vector = Bytes512::Vector;

template <Residual kResidual>
struct ToCodes {
  template <int kVectors>
  class Strip {
   public:
    using Rounder = SumRounder<kResidual, kVectors>;

    REQUANT_AVX512 Strip(const ToCodes& all, const PanelProduct& /*product*/, int64_t col)
        : rounder_(all.block, col) {}

    void Prefetch(int64_t row) const { rounder_.Prefetch(row); }

    template <int kRows, int kFirst = 0>
    REQUANT_AVX512 void Take(const Vector (&sums)[kRows][kVectors], int64_t first_row) const {
      constexpr int kCount = std::min(Rounder::kRowsAtOnce, kRows - kFirst);
      __m512i some[kCount * kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kCount * kVectors; ++i) {
        some[i] = reinterpret_cast<__m512i>(sums[kFirst + i / kVectors][i % kVectors]);
      }
      rounder_.template Round<kCount>(some, first_row + kFirst);
      if constexpr (kFirst + kCount < kRows) Take<kRows, kFirst + kCount>(sums, first_row);
    }

   private:
    Rounder rounder_;
  };

  const Combination& block;
};

/// FloatScaling, and perhaps a function, for whole panels.
struct ToFloats {
  template <int kVectors>
  class Strip {
   public:
    Strip(const ToFloats& all, const PanelProduct& /*product*/, int64_t col)
        : scaling_(*all.epilogue.scaling),
          then_(all.epilogue.then != nullptr && !all.epilogue.then->steps().empty()
                    ? all.epilogue.then
                    : nullptr),
          channel_(all.block.first_col + col),
          out_stride_(all.epilogue.out.row_stride),
          out_(static_cast<float*>(all.epilogue.out.data) + all.block.first_row * out_stride_ +
               channel_) {
      scaling_.encodings += all.block.first_row * scaling_.row_step;
    }

    void Prefetch(int64_t row) const {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i)
        __builtin_prefetch(out_ + row * out_stride_ + i * kIntLanes, 0, 2);
    }

    template <int kRows>
    REQUANT_AVX512 void Take(const Vector (&sums)[kRows][kVectors], int64_t first_row) const {
      constexpr int64_t kCols = kVectors * kIntLanes;
      alignas(kAlignment) std::array<float, kRows * kCols> values;
      float* const out = out_ + first_row * out_stride_;
      float* const to = then_ != nullptr ? values.data() : out;
      const int64_t stride = then_ != nullptr ? kCols : out_stride_;
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const Encoding& encoding = scaling_.encodings[(first_row + row) * scaling_.row_step];
        const __m512i zero_point = _mm512_set1_epi32(encoding.zero_point);
        const __m512 step = _mm512_set1_ps(StepOf(encoding));
#pragma GCC unroll 4
        for (int i = 0; i < kVectors; ++i) {
          const int64_t channel = channel_ + i * kIntLanes;
          const __m512i sum = _mm512_sub_epi32(
              reinterpret_cast<__m512i>(sums[row][i]),
              _mm512_mullo_epi32(zero_point, _mm512_loadu_si512(scaling_.weight_sums + channel)));
          const __m512 factor = step * _mm512_loadu_ps(scaling_.weight_scales + channel);
          _mm512_storeu_ps(
              to + row * stride + i * kIntLanes,
              _mm512_cvtepi32_ps(sum) * factor + _mm512_loadu_ps(scaling_.bias + channel));
        }
      }
      if (then_ == nullptr) return;
      then_->Apply(values.data(), kRows * kCols, values.data());
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        _mm512_storeu_ps(out + i / kVectors * out_stride_ + i % kVectors * kIntLanes,
                         _mm512_load_ps(&values[i * kIntLanes]));
      }
    }

   private:
    FloatScaling scaling_;
    const Function* then_;
    int64_t channel_;
    int64_t out_stride_;
    float* out_;
  };

  const Epilogue& epilogue;
  const SumBlock& block;
};

template <class Finish>
REQUANT_AVX512_VNNI __attribute__((flatten, noinline)) void Multiply(const PanelProduct& product,
                                                                     int64_t cols,
                                                                     const Finish& finish) {
  MultiplyWithVnni<Bytes512>(product, CeilDiv(cols, kPanelCols), finish);
}

template <Residual kResidual>
void MultiplyToCodes(const PanelProduct& product, const Combination& block) {
  Multiply(product, block.cols, ToCodes<kResidual>{block});
}

}  // namespace

bool TryMultiplyAndFinishWithAvx512(const PanelProduct& product, const Epilogue& epilogue,
                                    const SumBlock& block) {
  if (epilogue.coarse_count > 0) return false;
  if (epilogue.scaling != nullptr) {
    const bool suits = epilogue.scaling->high_sums == nullptr &&
                       epilogue.out.dtype == DType::kFloat32 && block.cols % kPanelCols == 0;
    if (suits) Multiply(product, block.cols, ToFloats{epilogue, block});
    return suits;
  }
  if (epilogue.then != nullptr || epilogue.factors == nullptr) return false;
  const Combination rounding = epilogue.CombinationOf(block);
  const std::optional<Residual> residual = ResidualIfRounding(rounding);
  constexpr std::array kByResidual{
      MultiplyToCodes<Residual::kNone>, MultiplyToCodes<Residual::kUint8>,
      MultiplyToCodes<Residual::kInt8>, MultiplyToCodes<Residual::kInt32>};
  if (residual) kByResidual[static_cast<size_t>(*residual)](product, rounding);
  return residual.has_value();
}

}  // namespace requant::kernel::x86

#endif
