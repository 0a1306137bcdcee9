// An int16 code is 256 * high + low, with a signed high byte and an unsigned low one. So any kernel
// for bytes convolves int16 data in two runs, and no sum can overflow. Where none can anyway, a
// kernel for int16 needs only one.

#include <utility>

#include "core/memory.h"
#include "kernel/conv/integer_conv.h"
#include "kernel/matmul/gemm_conv.h"
#include "kernel/simd/depthwise.h"
#include "kernel/vectorized.h"
#include "kernel/x86/convolutions.h"

namespace requant::kernel {
namespace {

class ConvOfTwoBytes final : public IntegerConv {
 public:
  ConvOfTwoBytes(Filter filter, const Window& sliding, Isa isa)
      : inputs_(filter.in_channels()),
        outputs_(filter.out_channels),
        of_bytes_(PackConv(std::move(filter), sliding, isa)) {}

  std::string name(const Window& window) const override {
    return of_bytes_->name(window) + " twice";
  }

  size_t ScratchBytes(const Window& window) const override {
    return 2 * PlaneBytes(window) + SumBytes(window) + of_bytes_->ScratchBytes(window);
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    auto* high = reinterpret_cast<uint8_t*>(scratch);
    uint8_t* low = high + PlaneBytes(window);
    auto* high_sums = reinterpret_cast<int32_t*>(low + PlaneBytes(window));
    std::byte* rest = scratch + 2 * PlaneBytes(window) + SumBytes(window);
    const auto* codes = static_cast<const uint16_t*>(input.data);
    // The kernels would otherwise copy signed data to make it unsigned.
    constexpr int kSignBit = 128;
    ParallelFor(window.in_pixels() * inputs_, 4 * GrainFor(1),
                [=](int64_t begin, int64_t end, int) {
                  Vectorized([=] {
                    for (int64_t i = begin; i < end; ++i) {
                      high[i] = static_cast<uint8_t>((codes[i] >> 8) ^ kSignBit);
                      low[i] = static_cast<uint8_t>(codes[i]);
                    }
                  });
                });

    Epilogue keep;
    keep.bias = epilogue.bias;
    keep.out = {high_sums, DType::kInt32, outputs_, {}};
    of_bytes_->Run(window, {high, DType::kUint8, kSignBit}, keep, rest);

    FloatScaling scaling = *epilogue.scaling;
    scaling.high_sums = high_sums;
    Epilogue join = epilogue;
    join.scaling = &scaling;
    of_bytes_->Run(window, {low, DType::kUint8, 0}, join, rest);
  }

 private:
  size_t PlaneBytes(const Window& window) const { return Aligned(window.in_pixels() * inputs_); }
  size_t SumBytes(const Window& window) const {
    return Aligned(window.out_pixels() * outputs_ * sizeof(int32_t));
  }

  int64_t inputs_;
  int64_t outputs_;
  std::unique_ptr<IntegerConv> of_bytes_;
};

}  // namespace

std::unique_ptr<IntegerConv> PackInt16Conv(Filter filter, const Window& sliding, Isa isa) {
  const bool sums_fit = SumBound(filter) / UINT8_MAX * -int64_t{INT16_MIN} <= INT32_MAX;
  const bool is_depthwise = IsDepthwise(filter.groups, filter.group_inputs, filter.out_channels);
  // One run has as many products as two on bytes, and less around them. But it has no Winograd's
  // method and no thin layers, and AMX is faster on bytes.
  const bool suits_one_run =
      (isa == Isa::kAvx512Vnni || isa == Isa::kAvx2) &&
      (filter.taps == 1 || (filter.group_inputs < 16 && filter.out_channels > 8));
  if (sums_fit && !is_depthwise && suits_one_run) {
    return PackGemmConv(std::move(filter), ChooseWideMicroKernel(isa));
  }
  if (isa == Isa::kScalar || !sums_fit || !is_depthwise) {
    return std::make_unique<ConvOfTwoBytes>(std::move(filter), sliding, isa);
  }
#ifdef __x86_64__
  if (Includes(isa, Isa::kAvx512Vnni)) {
    if (auto stacked = x86::TryPackVnniDepthwise(filter, sliding, DType::kInt16)) return stacked;
  }
  if (Includes(isa, Isa::kAvx2)) return x86::PackInt16Depthwise(filter);
#endif
  return simd::PackDepthwise(filter);
}

}  // namespace requant::kernel
