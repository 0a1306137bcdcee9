// A 3x3 convolution of stride 1 by the transforms of winograd_transforms.h.
//
// Each of the 36 points is a matrix product over the input channels, with widened panels
// (panels.h):
//
//   weights  | the panels of one micro-kernel tile: point 0, point 1 .. point 35 | the next: .. |
//   data     | point 0: tile 0, tile 1 .. | point 1: .. |              each a row of int16 channels

#ifdef __x86_64__

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <utility>

#include "core/tasks.h"
#include "kernel/matmul/gemm_conv.h"
#include "kernel/matmul/weight_pages.h"
#include "kernel/vectorized.h"
#include "kernel/x86/winograd_transforms.h"

namespace requant::kernel::x86 {
namespace {

using namespace winograd;

/// The output as tiles, counted across, down and then by image.
struct Tiling {
  explicit Tiling(const Window& window)
      : across(CeilDiv(window.x.out, kOut)),
        down(CeilDiv(window.y.out, kOut)),
        count(window.batch * down * across) {}

  Pixel Corner(int64_t tile) const {
    return {tile / across / down, 0, tile / across % down * kOut, tile % across * kOut};
  }

  int64_t across;
  int64_t down;
  int64_t count;
};

struct Avx2 {
  static constexpr const char* kName = "avx2 winograd";
  static constexpr Isa kIsa = Isa::kAvx2;
  static constexpr int64_t kTileCols = kPanelCols;
  using Width = With256Bits;

  template <class Body>
  static void Run(const Body& body) {
    detail::WithAvx2(body);
  }
};

struct Avx512Vnni {
  static constexpr const char* kName = "avx512_vnni winograd";
  static constexpr Isa kIsa = Isa::kAvx512Vnni;
  static constexpr int64_t kTileCols = 4 * kPanelCols;
  using Width = With512Bits;

  template <class Body>
  static void Run(const Body& body) {
    detail::WithAvx512(body);
  }
};

template <class Cpu>
class Winograd final : public IntegerConv {
 public:
  explicit Winograd(const Filter& filter)
      : inputs_(filter.group_inputs),
        outputs_(filter.out_channels),
        panels_(WeightPages::Allocate(CeilDiv(outputs_, kPanelCols) * kPoints * panel_bytes())) {
    for (int64_t col = 0; col < outputs_; col += kPanelCols) {
      PackPanels(filter.row(col), outputs_ - col, inputs_, PanelOf(col, 0), PointBytes(col));
    }
  }

  std::string name(const Window& window) const override {
    return Pays(window) ? Cpu::kName : Direct().name(window);
  }

  size_t ScratchBytes(const Window& window) const override {
    return Pays(window) ? WorkerCount() * WorkerBytes() : Direct().ScratchBytes(window);
  }

  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const override {
    if (!Pays(window)) return Direct().Run(window, input, epilogue, scratch);
    const int64_t tiles = Tiling(window).count;
    // Threads share out the columns where they can, since the weights are the larger part.
    const int64_t workers = WorkerCount();
    const int64_t col_blocks = CeilDiv(outputs_, kSumBlockCols);
    const int64_t col_parts = col_blocks % workers == 0 ? workers : 1;
    const int64_t part_blocks = col_blocks / col_parts;
    const int64_t least_blocks = RoundUp(CeilDiv(tiles, kBlockTiles), workers / col_parts);
    const int64_t block_tiles = CeilDiv(tiles, least_blocks);
    const int64_t blocks = CeilDiv(tiles, block_tiles);
    const int64_t task_work =
        block_tiles * kPoints * std::min(kSumBlockCols, outputs_) * inputs_ / 16;
    ShareTasks(col_blocks * blocks, GrainFor(task_work), [&](int worker) {
      auto* room = reinterpret_cast<int32_t*>(scratch + worker * WorkerBytes());
      return [&, room, prepared = int64_t{-1}](int64_t task) mutable {
        const int64_t strip = task / part_blocks;
        const int64_t first_tile = strip % blocks * block_tiles;
        const int64_t col = (strip / blocks * part_blocks + task % part_blocks) * kSumBlockCols;
        const Block block{window, first_tile, std::min(block_tiles, tiles - first_tile), room};
        if (std::exchange(prepared, first_tile) != first_tile) PrepareBlock(block, input);
        MultiplyBlock(block, epilogue, col, std::min(kSumBlockCols, outputs_ - col));
      };
    });
  }

 private:
  /// From one point's products to the next. The odd cache line spreads them over the cache's sets.
  static constexpr int64_t kPointSums = kBlockTiles * Cpu::kTileCols + kPanelCols;

  /// Some tiles, and a worker's memory for them.
  struct Block {
    const Window& window;
    int64_t first_tile;
    int64_t tiles;
    int32_t* sums;

    int32_t* products() const { return sums + kOut * kLineSums; }
    int16_t* data() const { return reinterpret_cast<int16_t*>(products() + kPoints * kPointSums); }
  };

  int64_t steps() const { return inputs_ / 2; }
  int64_t panel_bytes() const { return steps() * kPanelCols * kStepBytes; }
  /// From one point's weights for this column to the next point's.
  int64_t PointBytes(int64_t col) const {
    const int64_t cols = std::min(Cpu::kTileCols, outputs_ - col / Cpu::kTileCols * Cpu::kTileCols);
    return CeilDiv(cols, kPanelCols) * panel_bytes();
  }
  std::byte* PanelOf(int64_t col, int64_t point) const {
    const int64_t within = col % Cpu::kTileCols / kPanelCols;
    return panels_.get() + ((col / kPanelCols - within) * kPoints + within) * panel_bytes() +
           point * PointBytes(col);
  }
  int64_t point_stride() const { return kBlockTiles * inputs_ + 2 * kLanes; }
  size_t WorkerBytes() const {
    return (kOut * kLineSums + kPoints * kPointSums) * sizeof(int32_t) +
           kPoints * point_stride() * sizeof(int16_t);
  }

  /// The weights are eight times as large, which only enough tiles, mostly inside the image, repay.
  bool Pays(const Window& window) const {
    constexpr int64_t kWeightsPerTile = 8192;
    const int64_t tiles = Tiling(window).count;
    const bool is_flat = window.z.in == 1 && window.z.out == 1 && window.z.pad == 0;
    return is_flat && tiles * kWeightsPerTile >= inputs_ * outputs_ &&
           tiles * kOut * kOut <= 2 * window.out_pixels();
  }

  /// Most programs never need it, so it is made on demand, from the transformed weights.
  const IntegerConv& Direct() const {
    std::call_once(has_direct_, [&] {
      Filter filter{1, outputs_, 9, inputs_, std::vector<int8_t>(outputs_ * 9 * inputs_)};
      for (int64_t i = 0; i < outputs_ * inputs_; ++i) {
        const int64_t output = i / inputs_;
        const int64_t input = i % inputs_;
        const int16_t* points = reinterpret_cast<const int16_t*>(PanelOf(output, 0)) +
                                (input / 2 * kPanelCols + output % kPanelCols) * 2 + input % 2;
        RecoverFilter(points, PointBytes(output) / 2, &filter.weights[output * 9 * inputs_ + input],
                      inputs_);
      }
      direct_ = PackGemmConv(filter, ChooseMicroKernel(filter, Cpu::kIsa));
    });
    return *direct_;
  }

  void PrepareBlock(const Block& block, const ConvInput& input) const {
    const Window& window = block.window;
    for (int64_t tile = 0; tile < block.tiles; ++tile) {
      const Pixel corner = Tiling(window).Corner(block.first_tile + tile);
      TilePixels pixels{};
      for (int64_t y = 0; y < kIn; ++y) {
        const int64_t line = window.InputLine(corner, 0, y);
        for (int64_t x = 0; line >= 0 && x < kIn; ++x) {
          const int64_t column = window.x.InputAt(corner.x, x);
          if (window.x.Holds(column))
            pixels[y * kIn + x] =
                static_cast<const uint8_t*>(input.data) + (line + column) * inputs_;
        }
      }
      int16_t* data = block.data() + tile * inputs_;
      if (inputs_ % (2 * kLanes) == 0) {
        Cpu::Run([&] {
          PrepareTile<typename Cpu::Width>(pixels, input, inputs_, data, point_stride());
        });
      } else {
        Avx2::Run([&] { PrepareTile<With256Bits>(pixels, input, inputs_, data, point_stride()); });
      }
    }
  }

  void MultiplyBlock(const Block& block, const Epilogue& epilogue, int64_t first_col,
                     int64_t cols) const {
    static constexpr std::array<int32_t, Cpu::kTileCols> kZeros{};
    alignas(kAlignment) std::array<int32_t, kSumBlockCols> bias{};
    std::copy_n(epilogue.bias + first_col, cols, bias.begin());
    for (int64_t col = 0; col < cols; col += Cpu::kTileCols) {
      const int64_t panels = CeilDiv(std::min(Cpu::kTileCols, cols - col), kPanelCols);
      for (int64_t point = 0; point < kPoints; ++point) {
        kernel_.multiply({reinterpret_cast<const uint8_t*>(block.data() + point * point_stride()),
                          2 * inputs_, block.tiles, PanelOf(first_col + col, point), steps(),
                          kZeros.data(), block.products() + point * kPointSums, Cpu::kTileCols},
                         panels);
      }
      Cpu::Run([&] {
        for (int64_t tile = 0; tile < block.tiles; ++tile) {
          for (int64_t at = 0; at < panels * kPanelCols; at += kPanelCols) {
            FinishTile<typename Cpu::Width, kPointSums>(
                block.products() + tile * Cpu::kTileCols + at, &bias[col + at],
                block.sums + tile * kOut * kSumBlockCols + col + at);
          }
        }
      });
    }
    // Tiles that lie side by side are finished together, a line at a time.
    const Window& window = block.window;
    for (int64_t tile = 0; tile < block.tiles;) {
      const Pixel corner = Tiling(window).Corner(block.first_tile + tile);
      const int64_t pixels = std::min(window.x.out - corner.x, (block.tiles - tile) * kOut);
      for (int64_t y = 0; y < std::min(kOut, window.y.out - corner.y); ++y) {
        const int64_t first_pixel =
            (corner.image * window.y.out + corner.y + y) * window.x.out + corner.x;
        epilogue.Finish({block.sums + y * kLineSums + tile * kOut * kSumBlockCols, kSumBlockCols,
                         first_pixel, pixels, first_col, cols});
      }
      tile += CeilDiv(pixels, kOut);
    }
  }

  const MicroKernel& kernel_ = ChooseWideMicroKernel(Cpu::kIsa);
  int64_t inputs_;
  int64_t outputs_;
  std::shared_ptr<std::byte> panels_;
  mutable std::once_flag has_direct_;
  mutable std::unique_ptr<IntegerConv> direct_;
};

}  // namespace

std::unique_ptr<IntegerConv> TryPackWinograd(const Filter& filter, const Window& sliding, Isa isa) {
  if (isa != Isa::kAvx2 && isa != Isa::kAvx512Vnni) return nullptr;
  const auto is_plain_3 = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  // Wider layers come late in a network, where images are too small to repay their weights.
  // VNNI's faster products repay them even less.
  const int64_t most_weights = int64_t{256} * (isa == Isa::kAvx2 ? 256 : 128);
  const bool suits = is_plain_3(sliding.x) && is_plain_3(sliding.y) && sliding.z.kernel == 1 &&
                     filter.groups == 1 && filter.group_inputs % kLanes == 0 &&
                     filter.group_inputs * filter.out_channels <= most_weights;
  // With VNNI, the products of fewer channels are too short to repay the transforms.
  if (isa == Isa::kAvx512Vnni && filter.group_inputs < 2 * kLanes) return nullptr;
  if (!suits || SumBound(filter) >= int64_t{1} << 25) return nullptr;
  if (isa == Isa::kAvx2) return std::make_unique<Winograd<Avx2>>(filter);
  return std::make_unique<Winograd<Avx512Vnni>>(filter);
}

}  // namespace requant::kernel::x86

#endif
