#pragma once

// Highway's own dispatch would take AVX-512 whatever instruction set is active.

#include <hwy/targets.h>

#include "kernel/isa.h"

#ifdef __x86_64__

namespace requant::kernel::simd {

inline size_t IndexOfBest(int64_t targets) {
  hwy::ChosenTarget chosen;
  chosen.Update(hwy::SupportedTargets() & targets);
  return chosen.GetIndex();
}

inline size_t TargetIndex(bool wide) {
  static const size_t with_avx512 = IndexOfBest(~int64_t{0});
  static const size_t without = IndexOfBest(~HWY_AVX3);
  return wide && Includes(ActiveIsa(), Isa::kAvx512Vnni) ? with_avx512 : without;
}

}  // namespace requant::kernel::simd

#endif

/// The version of an exported function for the active instruction set. It has 512-bit vectors only
/// if `wide`, since what fills no vector is left to slow loops.
#if defined(__x86_64__) && (HWY_TARGETS & (HWY_TARGETS - 1)) != 0
#define REQUANT_DISPATCH_WIDE_IF(wide, name) (*HWY_DISPATCH_TABLE(name)[TargetIndex(wide)])
#else
#define REQUANT_DISPATCH_WIDE_IF(wide, name) HWY_STATIC_DISPATCH(name)
#endif
#define REQUANT_DISPATCH(name) REQUANT_DISPATCH_WIDE_IF(true, name)
