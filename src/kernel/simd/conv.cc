// The portable convolution. Patches are widened to int16, less their zero point, so that no product
// can saturate. Weights stay int8, in lines that zeros pad to a multiple of kLineStep:
//
//   dense       a line for each output channel   | tap 0: inputs... | tap 1: inputs... | 0 0 |
//   depthwise   a line for each tap              | channel 0, 1, 2...                  | 0 0 |

#include "kernel/simd/conv.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/memory.h"
#include "kernel/patch_conv.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/simd/conv.cc"
#include <hwy/foreach_target.h>
// Highway's headers must come in this order.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace requant::kernel::simd {
namespace HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kLineStep = 16;
constexpr int kTileRows = 4;
constexpr int kTileCols = 2;

constexpr hn::CappedTag<int16_t, kLineStep> kWords;
constexpr hn::CappedTag<int32_t, kLineStep / 2> kSums;

/// Each lane sums a share of the terms of one row and one column.
HWY_INLINE void MultiplyTile(const int16_t* data, const int8_t* weights, int64_t line,
                             int32_t* sums, int64_t sums_stride) {
  const hn::Rebind<int8_t, decltype(kWords)> bytes;
  std::array<decltype(hn::Zero(kSums)), size_t{kTileRows} * kTileCols> first{};
  first.fill(hn::Zero(kSums));
  auto second = first;
  for (int64_t term = 0; term < line; term += static_cast<int64_t>(hn::Lanes(kWords))) {
    for (int col = 0; col < kTileCols; ++col) {
      const auto w = hn::PromoteTo(kWords, hn::LoadU(bytes, weights + col * line + term));
      for (int row = 0; row < kTileRows; ++row) {
        const int i = row * kTileCols + col;
        const auto x = hn::LoadU(kWords, data + row * line + term);
        first[i] = hn::ReorderWidenMulAccumulate(kSums, x, w, first[i], second[i]);
      }
    }
  }
  for (int i = 0; i < kTileRows * kTileCols; ++i) {
    sums[i / kTileCols * sums_stride + i % kTileCols] =
        hn::GetLane(hn::SumOfLanes(kSums, hn::Add(first[i], second[i])));
  }
}

void MultiplyDense(const int16_t* data, const int8_t* weights, int64_t line,
                   const SumBlock& block) {
  for (int64_t col = 0; col < block.cols; col += kTileCols) {
    for (int64_t row = 0; row < block.rows; row += kTileRows) {
      MultiplyTile(data + row * line, weights + (block.first_col + col) * line, line,
                   block.sums + row * block.stride + col, block.stride);
    }
  }
}

/// Each lane has a channel of its own.
void MultiplyDepthwise(const int16_t* data, int64_t data_stride, const int8_t* weights,
                       int64_t taps, int64_t channels, const SumBlock& block) {
  const hn::Rebind<int16_t, decltype(kSums)> words;
  const hn::Rebind<int8_t, decltype(kSums)> bytes;
  const int64_t line = RoundUp(channels, kLineStep);
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t col = 0; col < block.cols; col += static_cast<int64_t>(hn::Lanes(kSums))) {
      const int16_t* x = data + row * data_stride + block.first_col + col;
      const int8_t* w = weights + block.first_col + col;
      auto sums = hn::Zero(kSums);
      for (int64_t tap = 0; tap < taps; ++tap, x += channels, w += line) {
        sums = hn::Add(sums, hn::Mul(hn::PromoteTo(kSums, hn::LoadU(words, x)),
                                     hn::PromoteTo(kSums, hn::LoadU(bytes, w))));
      }
      hn::StoreU(sums, kSums, block.sums + row * block.stride + col);
    }
  }
}

}  // namespace HWY_NAMESPACE
}  // namespace requant::kernel::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace requant::kernel::simd {

HWY_EXPORT(MultiplyDense);
HWY_EXPORT(MultiplyDepthwise);

namespace {

using HWY_NAMESPACE::kLineStep;
using HWY_NAMESPACE::kTileCols;
using HWY_NAMESPACE::kTileRows;

constexpr int64_t kBlockRows = 16;
constexpr int64_t kBlockCols = 64;

/// Keeps each patch as `stride` int16.
class WidenedConv : public PatchConv {
 protected:
  WidenedConv(const Sizes& sizes, int64_t stride) : PatchConv(sizes), stride_(stride) {}

  int64_t stride() const { return stride_; }

 private:
  size_t RoomBytes() const final { return kBlockRows * stride_ * sizeof(int16_t); }

  void Arrange(const Patches& patches, const ConvInput& input, std::byte* room) const final {
    // Flipping the top bit adds 128 to an int8 code.
    const int flip = input.dtype == DType::kInt8 ? 128 : 0;
    const int zero = input.zero_point + flip;
    auto* words = reinterpret_cast<int16_t*>(room);
    std::fill_n(words, RoundUp<int64_t>(patches.rows, kTileRows) * stride_, 0);
    for (int64_t row = 0; row < patches.rows; ++row) {
      const uint8_t* codes = patches.codes + row * patches.stride;
      std::transform(codes, codes + sizes().depth, words + row * stride_,
                     [=](uint8_t code) { return static_cast<int16_t>((code ^ flip) - zero); });
    }
  }

  int64_t stride_;
};

class DenseConv final : public WidenedConv {
 public:
  explicit DenseConv(const Filter& filter)
      : WidenedConv({filter.groups, filter.group_inputs, filter.group_outputs(), filter.depth(),
                     kBlockRows, kBlockCols},
                    RoundUp(filter.depth(), kLineStep)),
        // The last tile may reach past the last channel.
        weights_((filter.out_channels + kTileCols) * stride()) {
    for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
      std::copy_n(filter.row(channel), filter.depth(), weights_.data() + channel * stride());
    }
  }

  std::string name(const Window& /*window*/) const override { return "portable dense"; }

 private:
  void Multiply(std::byte* room, const ConvInput& /*input*/, const SumBlock& block) const override {
    const auto multiply = HWY_DYNAMIC_DISPATCH(MultiplyDense);
    multiply(reinterpret_cast<int16_t*>(room), weights_.data(), stride(), block);
  }

  std::vector<int8_t> weights_;
};

/// Its patches hold all channels, as if they were one group.
class DepthwiseConv final : public WidenedConv {
 public:
  explicit DepthwiseConv(const Filter& filter)
      : WidenedConv(
            {1, filter.groups, filter.groups, filter.taps * filter.groups, kBlockRows, kBlockCols},
            filter.taps * filter.groups + kLineStep),
        taps_(filter.taps) {
    const int64_t line = RoundUp(filter.groups, kLineStep);
    weights_.resize(taps_ * line);
    for (int64_t channel = 0; channel < filter.groups; ++channel) {
      for (int64_t tap = 0; tap < taps_; ++tap) {
        weights_[tap * line + channel] = filter.row(channel)[tap];
      }
    }
  }

  std::string name(const Window& /*window*/) const override { return "portable depthwise"; }

 private:
  void Multiply(std::byte* room, const ConvInput& /*input*/, const SumBlock& block) const override {
    const auto multiply = HWY_DYNAMIC_DISPATCH(MultiplyDepthwise);
    multiply(reinterpret_cast<int16_t*>(room), stride(), weights_.data(), taps_,
             sizes().group_outputs, block);
  }

  int64_t taps_;
  std::vector<int8_t> weights_;
};

}  // namespace

std::unique_ptr<IntegerConv> PackConv(const Filter& filter) {
  if (IsDepthwise(filter.groups, filter.group_inputs, filter.out_channels)) {
    return std::make_unique<DepthwiseConv>(filter);
  }
  return std::make_unique<DenseConv>(filter);
}

}  // namespace requant::kernel::simd
#endif
