#include "kernel/patch_conv.h"

#include <algorithm>
#include <utility>

#include "core/tasks.h"
#include "kernel/patches.h"
#include "kernel/vectorized.h"

namespace requant::kernel {
namespace {

void AddBias(const int32_t* bias, const SumBlock block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    int32_t* __restrict sums = block.sums + row * block.stride;
    for (int64_t col = 0; col < block.cols; ++col) sums[col] += bias[block.first_col + col];
  }
}

}  // namespace

int64_t PatchConv::patch_stride() const {
  return static_cast<int64_t>(Aligned(sizes_.depth + kPatchSlack));
}

size_t PatchConv::SumBytes() const {
  return Aligned(sizes_.block_rows * sizes_.block_cols * sizeof(int32_t));
}

size_t PatchConv::WorkerBytes() const {
  return SumBytes() + sizes_.block_rows * patch_stride() + Aligned(RoomBytes());
}

size_t PatchConv::ScratchBytes(const Window& /*window*/) const {
  return WorkerCount() * WorkerBytes();
}

void PatchConv::Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
                    std::byte* scratch) const {
  if (window.out_pixels() == 0 || sizes_.group_outputs == 0) return;
  const int64_t strips = CeilDiv(window.out_pixels(), sizes_.block_rows) * sizes_.groups;
  const int64_t col_blocks = CeilDiv(sizes_.group_outputs, sizes_.block_cols);
  const int64_t task_work = sizes_.block_rows * sizes_.block_cols * (1 + sizes_.depth / 16);
  ShareTasks(strips * col_blocks, GrainFor(task_work), [&](int worker) {
    std::byte* const own = scratch + worker * WorkerBytes();
    auto* const codes = reinterpret_cast<uint8_t*>(own + SumBytes());
    std::byte* const room = own + SumBytes() + sizes_.block_rows * patch_stride();
    // The tasks of a strip have the same patches, which a worker gathers once.
    return [&, own, codes, room, gathered = int64_t{-1}](int64_t task) mutable {
      const int64_t strip = task / col_blocks;
      const int64_t group = strip % sizes_.groups;
      const int64_t first_row = strip / sizes_.groups * sizes_.block_rows;
      const int64_t rows = std::min(sizes_.block_rows, window.out_pixels() - first_row);
      if (std::exchange(gathered, strip) != strip) {
        const PatchSource source{static_cast<const uint8_t*>(input.data),
                                 sizes_.groups * sizes_.group_inputs, group * sizes_.group_inputs,
                                 sizes_.group_inputs, static_cast<uint8_t>(input.zero_point)};
        GatherPatches(window, source, first_row, rows, codes, patch_stride());
        Arrange({codes, patch_stride(), rows}, input, room);
      }
      const int64_t col = task % col_blocks * sizes_.block_cols;
      const SumBlock block{reinterpret_cast<int32_t*>(own),
                           sizes_.block_cols,
                           first_row,
                           rows,
                           group * sizes_.group_outputs + col,
                           std::min(sizes_.block_cols, sizes_.group_outputs - col)};
      Multiply(room, input, block);
      Vectorized([&] { AddBias(epilogue.bias, block); });
      epilogue.Finish(block);
    };
  });
}

}  // namespace requant::kernel
