// A convolution as matrix products. Each task gathers the patches of a block of output pixels,
// takes them through the panels of weights, and finishes the sums a few panels at a time.

#include "kernel/matmul/gemm_conv.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/last_use.h"
#include "core/tasks.h"
#include "kernel/matmul/patches.h"
#include "kernel/matmul/weight_pages.h"
#include "kernel/vectorized.h"

namespace requant::kernel {
namespace {

constexpr int64_t kFewRows = 8;
constexpr int64_t kWideCols = kSumBlockRows * kSumBlockCols / kFewRows;

/// How the output is cut into tasks.
struct Schedule {
  int64_t block_rows;
  int64_t row_blocks;
  int64_t col_parts;
  int64_t block_cols;
  bool tries_shortcut;
};

/// The data of one block of output pixels, ready for any panel.
struct Strip {
  int64_t index = -1;
  PanelProduct product{};
  const std::byte* measures = nullptr;  ///< The shortcut's, if that is tried.
};

class GemmConv final : public IntegerConv {
 public:
  GemmConv(Filter filter, const MicroKernel& kernel)
      : kernel_(kernel),
        groups_(filter.groups),
        group_inputs_(filter.group_inputs),
        group_outputs_(filter.group_outputs()),
        depth_(filter.depth()),
        steps_(RoundUp(CeilDiv(depth_ * element_bytes(), kStepBytes), kernel.step_multiple)),
        group_panels_(CeilDiv(group_outputs_, kPanelCols)),
        weight_sums_(RowSums(filter)),
        panels_(WeightPages::Allocate(groups_ * group_panels_ * panel_bytes())) {
    // The filter shrinks as the panels grow, so that the two take little more than one.
    size_t released = 0;
    for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
      if (const int64_t col = channel % group_outputs_; col % kPanelCols == 0) {
        std::memset(PanelOf(channel / group_outputs_, col), 0, panel_bytes());
      }
      is_widened() ? PackRow<int16_t>(filter, channel) : PackRow<int8_t>(filter, channel);
      const size_t packed = (channel + 1) * depth_;
      if (packed - released < kReleasedPieceBytes) continue;
      ReleasePages(&filter.weights[released], packed - released);
      released = packed;
    }
    if (kernel.make_shortcut != nullptr) {
      shortcut_ = kernel.make_shortcut(panels_.get(), groups_ * group_panels_, steps_);
    }
    weight_sums_.resize(weight_sums_.size() + kPanelCols);  // A whole panel's are read.
  }

  std::string name(const Window& window) const override {
    return Plan(window).tries_shortcut ? shortcut_->name() : kernel_.name;
  }

  size_t ScratchBytes(const Window& window) const override {
    return WorkerCount() * WorkerBytes(Plan(window));
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (window.out_pixels() == 0 || group_outputs_ == 0) return;
    const Schedule schedule = Plan(window);
    const int64_t part_cols = CeilDiv(group_panels_, schedule.col_parts) * kPanelCols;
    const int64_t col_blocks = CeilDiv(part_cols, schedule.block_cols);
    const int64_t strips = schedule.col_parts * schedule.row_blocks * groups_;
    // Vector products are many times as fast as the elementwise work that GrainFor assumes.
    // Reading the weights costs at least as much as one more row.
    const int64_t task_work =
        (schedule.block_rows + 1) * std::min(part_cols, schedule.block_cols) * (depth_ + 32) / 16;
    // The processor foresees short rows by itself, and a small output is in the cache.
    const int64_t row_bytes =
        epilogue.out.row_stride * static_cast<int64_t>(SizeOf(epilogue.out.dtype));
    const bool prefetches = row_bytes > 128 && row_bytes * window.out_pixels() > 128 * 1024;
    ShareTasks(strips * col_blocks, GrainFor(task_work), [&](int worker) {
      std::byte* room = scratch + worker * WorkerBytes(schedule);
      // The tasks of a strip have the same data, which a worker gathers once.
      return [&, room, ready = Strip{}](int64_t task) mutable {
        const int64_t strip = task / col_blocks;
        const int64_t group = strip % groups_;
        const int64_t first_row = strip / groups_ % schedule.row_blocks * schedule.block_rows;
        const int64_t part_col = strip / groups_ / schedule.row_blocks * part_cols;
        const int64_t col = part_col + task % col_blocks * schedule.block_cols;
        const int64_t cols =
            std::min({schedule.block_cols, part_col + part_cols - col, group_outputs_ - col});
        if (cols <= 0) return;
        if (std::exchange(ready.index, strip) != strip) {
          const int64_t rows = std::min(schedule.block_rows, window.out_pixels() - first_row);
          ready.product =
              DataRows(window, input, group, first_row, rows, reinterpret_cast<uint8_t*>(room));
          ready.product.sums_stride = schedule.block_cols;
          if (schedule.tries_shortcut) {
            ready.measures = room + PatchBytes(schedule);
            shortcut_->Measure(ready.product, room + PatchBytes(schedule));
          }
        }
        const SumBlock block{nullptr,
                             schedule.block_cols,
                             first_row,
                             ready.product.rows,
                             group * group_outputs_ + col,
                             cols};
        MultiplyBlock(ready, input, epilogue, PanelIndex(group, col), block, prefetches);
      };
    });
  }

 private:
  bool is_widened() const { return kernel_.data == DType::kInt16; }
  int64_t element_bytes() const { return is_widened() ? 2 : 1; }
  /// What flipping their top bit adds to codes whose sign the kernel does not read.
  int32_t OffsetOf(DType codes) const {
    return (codes == DType::kInt8 ? 128 : 0) - (kernel_.data == DType::kInt8 ? 128 : 0);
  }
  int64_t panel_bytes() const { return steps_ * kPanelLineBytes; }
  /// An odd number of cache lines, so that the rows of a tile do not compete for one set.
  int64_t patch_stride() const {
    return static_cast<int64_t>(Aligned(steps_ * kStepBytes + kPatchSlack) | kAlignment);
  }
  /// The patches, and one more row from which they are widened.
  size_t PatchBytes(const Schedule& schedule) const {
    return (schedule.block_rows + 1) * patch_stride();
  }
  size_t WorkerBytes(const Schedule& schedule) const {
    return PatchBytes(schedule) + (schedule.tries_shortcut ? shortcut_->RoomBytes() : 0);
  }
  int64_t PanelIndex(int64_t group, int64_t col) const {
    return group * group_panels_ + col / kPanelCols;
  }
  std::byte* PanelOf(int64_t group, int64_t col) const {
    return panels_.get() + PanelIndex(group, col) * panel_bytes();
  }

  template <class Packed>
  void PackRow(const Filter& filter, int64_t channel) {
    constexpr int64_t kPerStep = kStepBytes / sizeof(Packed);
    const int64_t joined = kernel_.joined_steps;
    const int64_t col = channel % group_outputs_;
    Packed* packed = reinterpret_cast<Packed*>(PanelOf(channel / group_outputs_, col)) +
                     col % kPanelCols * joined * kPerStep;
    const int8_t* row = filter.row(channel);
    const int8_t* const end = row + depth_;
    for (int64_t left = joined; end - row >= kPerStep; row += kPerStep, packed += kPerStep) {
      std::copy_n(row, kPerStep, packed);
      if (--left > 0) continue;
      left = joined;
      packed += (kPanelCols - 1) * joined * kPerStep;  // Past the other channels.
    }
    std::copy(row, end, packed);
  }

  Schedule Plan(const Window& window) const {
    const int64_t pixels = std::max<int64_t>(window.out_pixels(), 1);
    const int64_t workers = WorkerCount();
    // Sharing out the columns lets each thread read only its part of the weights. But data then has
    // to cross between cores, which costs several times as much for each byte.
    const bool by_cols = pixels < 16 * workers ||
                         group_outputs_ * depth_ > 4 * pixels * (group_outputs_ + group_inputs_);
    const int64_t col_parts = by_cols ? std::clamp<int64_t>(group_panels_, 1, workers) : 1;
    const int64_t blocks = RoundUp(CeilDiv(pixels, kSumBlockRows), CeilDiv(workers, col_parts));
    const int64_t block_rows = CeilDiv(pixels, blocks);
    // A few rows are taken through many columns at once, or else the work around them would
    // dominate.
    const bool few_rows = block_rows < kFewRows;
    const bool tries_shortcut =
        shortcut_ && !few_rows && shortcut_->Pays(block_rows, group_panels_ / col_parts);
    return {block_rows, CeilDiv(pixels, block_rows), col_parts,
            few_rows ? kWideCols : kSumBlockCols, tries_shortcut};
  }

  /// Whether the input already is the rows that the kernel reads.
  bool ReadsInPlace(const Window& window, const ConvInput& input) const {
    const auto axes = window.axes();
    return input.dtype == kernel_.data && depth_ * element_bytes() == steps_ * kStepBytes &&
           std::all_of(axes.begin(), axes.end(), [](const WindowAxis* axis) {
             return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 &&
                    axis->in == axis->out;
           });
  }

  /// The data side of the products for these output pixels.
  PanelProduct DataRows(const Window& window, const ConvInput& input, int64_t group,
                        int64_t first_row, int64_t rows, uint8_t* room) const {
    // A code of int16 is gathered as two channels of bytes.
    const bool is_wide = input.dtype == DType::kInt16;
    const int64_t group_bytes = is_wide ? 2 * group_inputs_ : group_inputs_;
    const PatchSource source{static_cast<const uint8_t*>(input.data), groups_ * group_bytes,
                             group * group_bytes, group_bytes,
                             static_cast<uint8_t>(input.zero_point)};
    PanelProduct product{room, patch_stride(), rows, nullptr, steps_, nullptr, nullptr, 0};
    if (ReadsInPlace(window, input)) {
      product.data = source.data + first_row * source.channels + source.first_channel;
      product.data_stride = source.channels;
      return product;
    }
    const auto flip = static_cast<uint8_t>(OffsetOf(input.dtype));
    if (is_wide || (!is_widened() && flip == 0)) {
      GatherPatches(window, source, first_row, rows, room, patch_stride());
      return product;
    }
    // Gathered one row further down, each row is converted into the place of the one before.
    GatherPatches(window, source, first_row, rows, room + patch_stride(), patch_stride());
    for (int64_t row = 0; row < rows; ++row) {
      uint8_t* to = room + row * patch_stride();
      const uint8_t* from = to + patch_stride();
      const auto convert = [flip](uint8_t code) { return static_cast<uint8_t>(code ^ flip); };
      if (!is_widened()) {
        std::transform(from, from + depth_, to, convert);
      } else {
        std::transform(from, from + depth_, reinterpret_cast<int16_t*>(to), convert);
      }
    }
    return product;
  }

  void MultiplyBlock(const Strip& strip, const ConvInput& input, const Epilogue& epilogue,
                     int64_t first_panel, SumBlock block, bool prefetches) const {
    const int32_t* weight_sums = &weight_sums_[block.first_col];
    const int64_t panels = CeilDiv(block.cols, kPanelCols);
    alignas(kAlignment) std::array<int32_t, kWideCols> start;
    Vectorized([=, bias = epilogue.bias + block.first_col, cols = block.cols, to = start.data(),
                zero_point = input.zero_point + OffsetOf(input.dtype)] {
      StartSums(bias, zero_point, weight_sums, cols, to);
    });
    alignas(kAlignment) std::array<int32_t, kSumBlockRows * kSumBlockCols> sums;
    PanelProduct product = strip.product;
    product.panel = panels_.get() + first_panel * panel_bytes();
    product.start = start.data();
    product.sums = block.sums = sums.data();
    const MicroKernel::Finisher finisher = kernel_.try_multiply_and_finish;
    if (finisher != nullptr && finisher(product, epilogue, block)) return;
    if (strip.measures == nullptr && epilogue.OnlyStores() && block.cols % kPanelCols == 0) {
      product.sums_stride = epilogue.out.row_stride;
      product.sums = static_cast<int32_t*>(epilogue.out.data) +
                     block.first_row * product.sums_stride + block.first_col;
      return kernel_.multiply(product, panels);
    }
    if (prefetches) epilogue.Prefetch(block);
    if (strip.measures != nullptr) {
      shortcut_->Multiply(product, panels, weight_sums, strip.measures);
    } else {
      kernel_.multiply(product, panels);
    }
    epilogue.Finish(block);
  }

  const MicroKernel& kernel_;
  int64_t groups_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  int64_t depth_;
  int64_t steps_;
  int64_t group_panels_;
  std::vector<int32_t> weight_sums_;
  std::shared_ptr<std::byte> panels_;
  std::unique_ptr<Shortcut> shortcut_;
};

}  // namespace

std::unique_ptr<IntegerConv> PackGemmConv(Filter filter, const MicroKernel& kernel) {
  return std::make_unique<GemmConv>(std::move(filter), kernel);
}

}  // namespace requant::kernel
