#ifdef __x86_64__

#include "kernel/conv/integer_conv.h"
#include "kernel/matmul/micro_kernel.h"
#include "kernel/x86/amx_tile.h"

namespace requant::kernel::x86 {
namespace {

/// In assembly, since GCC's intrinsics take no constant from a template.
struct Amx {
  template <int kTile>
  static void Load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static void Store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kSums, int kData, int kWeights>
  static void Add() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kData), "i"(kWeights));
  }
};

/// What ldtilecfg reads. Each of the eight registers is 16 rows of 64 bytes.
struct alignas(64) TileConfig {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
static_assert(sizeof(TileConfig) == 64);

void Multiply(const PanelProduct& product, int64_t panels) {
  if (product.rows < kAmxRows) return kAvx512Vnni.multiply(product, panels);
  // Other libraries configure the registers too, and a thread that holds them switches slowly.
  static constexpr TileConfig kConfig;
  asm volatile("ldtilecfg %0" : : "m"(kConfig));
  MultiplyWithAmx<Amx>(product, panels);
  asm volatile("tilerelease");
}

bool FillsTiles(const Filter& filter) {
  return filter.depth() >= kAmxSteps * kStepBytes && filter.group_outputs() >= 2 * kPanelCols;
}

}  // namespace

const MicroKernel kAmx{"amx",
                       Isa::kAmx,
                       DType::kUint8,
                       Multiply,
                       2 * kAmxRows,
                       /*tile_panels=*/2,
                       /*step_multiple=*/kAmxSteps,
                       /*joined_steps=*/1,
                       FillsTiles,
                       /*is_on_trial=*/true};

}  // namespace requant::kernel::x86

#endif
