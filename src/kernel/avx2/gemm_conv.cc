// A convolution as matrix products. Each task gathers the patches of a block of output pixels,
// takes them through the panels of weights, and finishes the sums a few panels at a time.

#ifdef __x86_64__

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "core/tasks.h"
#include "kernel/avx2/gemm.h"
#include "kernel/avx2/short_sums.h"
#include "kernel/patches.h"

namespace requant::kernel::avx2 {
namespace {

/// How the output is cut into tasks.
struct Schedule {
  int64_t block_rows;
  int64_t row_blocks;
  int64_t col_parts;
};

/// The data of one block of output pixels, ready for any panel.
struct Strip {
  int64_t index = -1;
  PanelProduct product{};
  std::optional<ShortSums> short_sums;
};

class GemmConv final : public IntegerConv {
 public:
  GemmConv(const Filter& filter, Dot dot)
      : dot_(dot),
        groups_(filter.groups),
        group_inputs_(filter.group_inputs),
        group_outputs_(filter.group_outputs()),
        depth_(filter.depth()),
        steps_(CeilDiv(depth_ * element_bytes(), kStepBytes)),
        group_panels_(CeilDiv(group_outputs_, kPanelCols)),
        weight_sums_(RowSums(filter)),
        panels_(AllocateAligned(groups_ * group_panels_ * panel_bytes())) {
    std::memset(panels_.get(), 0, groups_ * group_panels_ * panel_bytes());
    for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
      dot == Dot::kWidened ? PackRow<int16_t>(filter, channel) : PackRow<int8_t>(filter, channel);
    }
    for (int64_t panel = 0; dot == Dot::kPairs && panel < groups_ * group_panels_; ++panel) {
      AddSpanLimits(panels_.get() + panel * panel_bytes(), steps_, limits_);
    }
    weight_sums_.resize(weight_sums_.size() + kPanelCols);  // A whole panel's are read.
  }

  std::string name(const Window& window) const override {
    if (dot_ == Dot::kWidened) return "avx2 widened";
    if (dot_ == Dot::kPairs) return ShortSumsPay(Plan(window)) ? "avx2 short sums" : "avx2 pairs";
    return dot_ == Dot::kVnni256 || dot_ == Dot::kEmulatedVnni256 ? "avx_vnni" : "avx512_vnni";
  }

  size_t ScratchBytes(const Window& window) const override {
    return WorkerCount() * WorkerBytes(Plan(window));
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (window.out_pixels() == 0) return;
    const Schedule schedule = Plan(window);
    const int64_t part_cols = CeilDiv(group_panels_, schedule.col_parts) * kPanelCols;
    const int64_t col_blocks = CeilDiv(part_cols, kBlockCols);
    const int64_t strips = schedule.col_parts * schedule.row_blocks * groups_;
    // Vector products are many times as fast as the elementwise work that GrainFor assumes.
    const int64_t task_work =
        schedule.block_rows * std::min(part_cols, kBlockCols) * (depth_ + 32) / 16;
    ShareTasks(strips * col_blocks, GrainFor(task_work), [&](int worker) {
      std::byte* room = scratch + worker * WorkerBytes(schedule);
      // The tasks of a strip have the same data, which a worker gathers once.
      return [&, room, ready = Strip{}](int64_t task) mutable {
        const int64_t strip = task / col_blocks;
        const int64_t group = strip % groups_;
        const int64_t first_row = strip / groups_ % schedule.row_blocks * schedule.block_rows;
        const int64_t part_col = strip / groups_ / schedule.row_blocks * part_cols;
        const int64_t col = part_col + task % col_blocks * kBlockCols;
        const int64_t cols =
            std::min({kBlockCols, part_col + part_cols - col, group_outputs_ - col});
        if (cols <= 0) return;
        if (std::exchange(ready.index, strip) != strip) {
          const int64_t rows = std::min(schedule.block_rows, window.out_pixels() - first_row);
          ready.product =
              DataRows(window, input, group, first_row, rows, reinterpret_cast<uint8_t*>(room));
          if (ShortSumsPay(schedule)) {
            ready.short_sums.emplace(ready.product, room + PatchBytes(schedule));
          }
        }
        MultiplyBlock(ready, input, epilogue, group, first_row, col, cols);
      };
    });
  }

 private:
  int64_t element_bytes() const { return dot_ == Dot::kWidened ? 2 : 1; }
  int64_t panel_bytes() const { return steps_ * kLineBytes; }
  /// An odd number of cache lines, so that the rows of a tile do not compete for one set.
  int64_t patch_stride() const {
    return static_cast<int64_t>(Aligned(steps_ * kStepBytes + kPatchSlack) | kAlignment);
  }
  /// The patches, and one more row from which they are widened.
  size_t PatchBytes(const Schedule& schedule) const {
    return (schedule.block_rows + 1) * patch_stride();
  }
  size_t WorkerBytes(const Schedule& schedule) const {
    return PatchBytes(schedule) + (ShortSumsPay(schedule) ? ShortSums::BytesFor(steps_) : 0);
  }
  int64_t PanelIndex(int64_t group, int64_t col) const {
    return group * group_panels_ + col / kPanelCols;
  }
  std::byte* PanelOf(int64_t group, int64_t col) const {
    return panels_.get() + PanelIndex(group, col) * panel_bytes();
  }

  /// Measuring the data needs enough columns to repay it, and comparing needs enough rows.
  bool ShortSumsPay(const Schedule& schedule) const {
    return dot_ == Dot::kPairs && steps_ >= kShortSpan && schedule.block_rows >= 8 &&
           group_panels_ >= 2 * schedule.col_parts;
  }

  template <class Packed>
  void PackRow(const Filter& filter, int64_t channel) {
    constexpr int64_t kPerStep = kStepBytes / sizeof(Packed);
    const int64_t col = channel % group_outputs_;
    Packed* packed = reinterpret_cast<Packed*>(PanelOf(channel / group_outputs_, col)) +
                     col % kPanelCols * kPerStep;
    const int8_t* row = filter.row(channel);
    const int8_t* const end = row + depth_;
    for (; end - row >= kPerStep; row += kPerStep, packed += kPanelCols * kPerStep) {
      std::copy_n(row, kPerStep, packed);
    }
    std::copy(row, end, packed);
  }

  Schedule Plan(const Window& window) const {
    const int64_t pixels = std::max<int64_t>(window.out_pixels(), 1);
    const int64_t workers = WorkerCount();
    // Threads share out the larger of weights and data, so that each reads only its part of that.
    const int64_t col_parts = group_outputs_ > pixels ? std::min(workers, group_panels_) : 1;
    const int64_t blocks = RoundUp(CeilDiv(pixels, kBlockRows), CeilDiv(workers, col_parts));
    const int64_t block_rows = CeilDiv(pixels, blocks);
    return {block_rows, CeilDiv(pixels, block_rows), col_parts};
  }

  /// Whether the input already is the rows that the kernel reads.
  bool ReadsInPlace(const Window& window, const ConvInput& input) const {
    const auto axes = window.axes();
    return dot_ != Dot::kWidened && input.dtype == DType::kUint8 && depth_ % kStepBytes == 0 &&
           std::all_of(axes.begin(), axes.end(), [](const WindowAxis* axis) {
             return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 &&
                    axis->in == axis->out;
           });
  }

  /// The data side of the products for these output pixels.
  PanelProduct DataRows(const Window& window, const ConvInput& input, int64_t group,
                        int64_t first_row, int64_t rows, uint8_t* room) const {
    const PatchSource source{static_cast<const uint8_t*>(input.data), groups_ * group_inputs_,
                             group * group_inputs_, group_inputs_,
                             static_cast<uint8_t>(input.zero_point)};
    PanelProduct product{room, patch_stride(), rows, nullptr, steps_, nullptr, nullptr, kBlockCols};
    if (ReadsInPlace(window, input)) {
      product.data = source.data + first_row * source.channels + source.first_channel;
      product.data_stride = source.channels;
      return product;
    }
    const auto flip = static_cast<uint8_t>(UnsignedOffset(input.dtype));
    if (dot_ != Dot::kWidened && flip == 0) {
      GatherPatches(window, source, first_row, rows, room, patch_stride());
      return product;
    }
    // Gathered one row further down, each row is converted into the place of the one before.
    GatherPatches(window, source, first_row, rows, room + patch_stride(), patch_stride());
    for (int64_t row = 0; row < rows; ++row) {
      uint8_t* to = room + row * patch_stride();
      const uint8_t* from = to + patch_stride();
      const auto unsign = [flip](uint8_t code) { return static_cast<uint8_t>(code ^ flip); };
      if (dot_ != Dot::kWidened) {
        std::transform(from, from + depth_, to, unsign);
      } else {
        std::transform(from, from + depth_, reinterpret_cast<int16_t*>(to), unsign);
      }
    }
    return product;
  }

  void MultiplyBlock(const Strip& strip, const ConvInput& input, const Epilogue& epilogue,
                     int64_t group, int64_t first_row, int64_t first_col, int64_t cols) const {
    const int64_t first_channel = group * group_outputs_ + first_col;
    const int32_t zero_point = input.zero_point + UnsignedOffset(input.dtype);
    alignas(kAlignment) std::array<int32_t, kBlockCols> start{};
    for (int64_t col = 0; col < cols; ++col) {
      const int64_t channel = first_channel + col;
      start[col] = StartOfSum(epilogue.bias[channel], zero_point, weight_sums_[channel]);
    }
    alignas(kAlignment) std::array<int32_t, kBlockRows * kBlockCols> sums;
    PanelProduct product = strip.product;
    const bool by_panel = dot_ == Dot::kPairs || dot_ == Dot::kWidened;
    const int64_t width = by_panel ? kPanelCols : kBlockCols;
    for (int64_t col = 0; col < cols; col += width) {
      const int64_t row = product.rows * col / cols;
      const int64_t end_row = product.rows * std::min(col + width, cols) / cols;
      epilogue.Prefetch({nullptr, 0, first_row + row, end_row - row, first_channel, cols});
      product.panel = PanelOf(group, first_col + col);
      product.start = &start[col];
      product.sums = &sums[col];
      const int64_t first_span = PanelIndex(group, first_col + col) * CeilDiv(steps_, kLongSpan);
      if (!by_panel) {
        MultiplyVnniPanels(dot_, product, CeilDiv(cols, kPanelCols));
      } else if (!strip.short_sums ||
                 !strip.short_sums->TryMultiply(product, &limits_[first_span],
                                                &weight_sums_[first_channel + col])) {
        MultiplyPanel(dot_, product);
      }
    }
    epilogue.Finish({sums.data(), kBlockCols, first_row, product.rows, first_channel, cols});
  }

  Dot dot_;
  int64_t groups_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  int64_t depth_;
  int64_t steps_;
  int64_t group_panels_;
  std::vector<int32_t> weight_sums_;
  std::shared_ptr<std::byte> panels_;
  std::vector<SpanLimits> limits_;
};

}  // namespace

std::unique_ptr<IntegerConv> PackGemmConv(const Filter& filter, Dot dot) {
  return std::make_unique<GemmConv>(filter, dot);
}

}  // namespace requant::kernel::avx2

#endif
