#pragma once

#include "kernel/isa.h"
#include "kernel/x86/targets.h"

namespace requant::kernel {
namespace detail {

#ifdef __x86_64__
template <class Body>
REQUANT_AVX2 __attribute__((flatten)) void WithAvx2(const Body& body) {
  body();
}

template <class Body>
REQUANT_AVX512_VNNI __attribute__((flatten)) void WithAvx512(const Body& body) {
  body();
}
#endif

}  // namespace detail

/// Runs plain loops as the compiler vectorizes them for the active instruction set. It neither
/// reorders nor fuses float operations, so the bits are the same on each. What the loops read
/// should be captured by value.
template <class Body>
void Vectorized(const Body& body) {
#ifdef __x86_64__
  const Isa isa = ActiveIsa();
  if (Includes(isa, Isa::kAvx512Vnni)) return detail::WithAvx512(body);
  if (Includes(isa, Isa::kAvx2)) return detail::WithAvx2(body);
#endif
  body();
}

}  // namespace requant::kernel
