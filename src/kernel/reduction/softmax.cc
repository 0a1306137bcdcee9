#include "kernel/reduction/softmax.h"

#include "core/memory.h"
#include "kernel/elementwise/combine.h"
#include "kernel/isa.h"
#include "kernel/reduction/softmax_block.h"
#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

/// As floats, so many stay in the first-level cache.
constexpr int64_t kTileElements = 4096;

/// Whole lines: `outer` slabs, and of each the `cols` lines from element `offset` on.
struct Tile {
  int64_t offset;
  int64_t outer;
  int64_t cols;
};

/// Cuts an array that is not empty into tiles, each larger than kTileElements only for long lines.
class Tiling {
 public:
  explicit Tiling(const Lines& lines) : lines_(lines), cols_(lines.inner) {
    constexpr int64_t kStep = 32;  // The codes that CombineBlock writes at once.
    if (lines.length * lines.inner > kTileElements) {
      cols_ = std::min(cols_, std::max(kStep, kTileElements / lines.length / kStep * kStep));
    }
    outer_ = std::clamp<int64_t>(kTileElements / (lines.length * lines.inner), 1, lines.outer);
    if (outer_ > kStep && outer_ < lines.outer) outer_ -= outer_ % kStep;
    tiles_a_slab_ = CeilDiv(lines.inner, cols_);
  }

  int64_t count() const { return CeilDiv(lines_.outer, outer_) * tiles_a_slab_; }
  int64_t largest() const { return outer_ * lines_.length * cols_; }
  int64_t grain() const { return GrainFor(4 * largest()); }

  Tile operator[](int64_t index) const {
    const int64_t outer = index / tiles_a_slab_ * outer_;
    const int64_t col = index % tiles_a_slab_ * cols_;
    return {outer * lines_.length * lines_.inner + col, std::min(outer_, lines_.outer - outer),
            std::min(cols_, lines_.inner - col)};
  }

 private:
  Lines lines_;
  int64_t cols_;
  int64_t outer_;
  int64_t tiles_a_slab_;
};

float GainFor(float temperature) {
  CheckTemperature(temperature);
  return Factor(1.4426950408889634 / temperature);
}

void Run(const SoftmaxBlock& block) {
  ActiveIsa() == Isa::kScalar ? reference::Softmax(block) : simd::Softmax(block);
}

void* CodeAt(const Tensor& codes, int64_t offset) {
  return static_cast<std::byte*>(codes.raw()) + offset * SizeOf(codes.dtype());
}

}  // namespace

void CheckTemperature(float temperature) {
  if (!(temperature > 0)) Fail("the temperature is {}, but must be positive", temperature);
}

void Softmax(const Lines& lines, float temperature, const float* in, float* out) {
  const float gain = GainFor(temperature);
  if (lines.outer * lines.length * lines.inner == 0) return;
  const Tiling tiles(lines);
  ParallelFor(tiles.count(), tiles.grain(), [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = tiles[index];
      const Lines part{tile.outer, lines.length, lines.inner};
      Run({part, tile.cols, gain, in + tile.offset, out + tile.offset});
    }
  });
}

void QuantizedSoftmax(int axis, float temperature, const Tensor& in, const Encoding& in_encoding,
                      const Tensor& out, const Encoding& out_encoding) {
  const float gain = GainFor(temperature);
  if (in.size() == 0) return;
  const Lines lines = Lines::Along(in, axis);
  const float step = StepOf(in_encoding);
  const Tiling tiles(lines);
  ParallelFor(tiles.count(), tiles.grain(), [&](int64_t begin, int64_t end, int) {
    alignas(kAlignment) std::array<float, 4 * kTileElements> on_stack;
    std::shared_ptr<std::byte> on_heap;
    if (tiles.largest() > 4 * kTileElements) {
      on_heap = AllocateAligned(tiles.largest() * sizeof(float));
    }
    float* values = on_heap ? reinterpret_cast<float*>(on_heap.get()) : on_stack.data();

    for (int64_t index = begin; index < end; ++index) {
      const Tile tile = tiles[index];
      // A tile of whole slabs is one long row of codes.
      const int64_t rows = tile.cols == lines.inner ? 1 : lines.length;
      const int64_t cols = tile.outer * lines.length * tile.cols / rows;
      const Operand codes{CodeAt(in, tile.offset), in.dtype(), lines.inner, in_encoding.zero_point,
                          &step};
      CombineBlock({Formula::kScale, rows, cols, codes, {}, {values, DType::kFloat32, cols, {}}});
      Run({{tile.outer, lines.length, tile.cols}, tile.cols, gain, values, values});
      const Operand shares{values, DType::kFloat32, cols, 0, &out_encoding.scale};
      const Sink sink{CodeAt(out, tile.offset), out.dtype(), lines.inner, out_encoding};
      CombineBlock({Formula::kQuantize, rows, cols, shares, {}, sink});
    }
  });
}

}  // namespace requant::kernel
