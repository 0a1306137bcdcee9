#pragma once

#include "kernel/isa.h"

namespace requant::kernel {
namespace detail {

#ifdef __x86_64__
template <class Body>
__attribute__((target("avx2"), flatten)) void WithAvx2(const Body& body) {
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
  if (Includes(ActiveIsa(), Isa::kAvx2)) return detail::WithAvx2(body);
#endif
  body();
}

}  // namespace requant::kernel
