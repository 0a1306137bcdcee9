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

inline size_t TargetIndex() {
  static const size_t with_avx512 = IndexOfBest(~int64_t{0});
  static const size_t without = IndexOfBest(~HWY_AVX3);
  return Includes(ActiveIsa(), Isa::kAvx512Vnni) ? with_avx512 : without;
}

}  // namespace requant::kernel::simd

#endif

/// The version of an exported function for the active instruction set.
#if defined(__x86_64__) && (HWY_TARGETS & (HWY_TARGETS - 1)) != 0
#define REQUANT_DISPATCH(name) (*HWY_DISPATCH_TABLE(name)[TargetIndex()])
#else
#define REQUANT_DISPATCH(name) HWY_STATIC_DISPATCH(name)
#endif
