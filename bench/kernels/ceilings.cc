#include "ceilings.h"

#include <algorithm>
#include <chrono>

namespace requant::bench {
namespace {

constexpr int64_t kTurns = 100000;

/// `loop` takes kTurns turns of so many multiply-adds.
double BestRate(void (*loop)(int64_t), double multiply_adds) {
  double best = 0;
  for (int round = 0; round < 100; ++round) {
    const auto start = std::chrono::steady_clock::now();
    loop(kTurns);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, kTurns * multiply_adds / time.count());
  }
  return best;
}

// Each turn runs the instructions for twelve registers of sums, `\\r`, which hides their latency.
#ifdef __x86_64__
#define LOOP(instructions)                                                                       \
  [](int64_t turns) {                                                                            \
    asm volatile("1: .irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instructions                            \
                 "\n.endr\ndec %0\njnz 1b\nvzeroupper"                                           \
                 : "+r"(turns)                                                                   \
                 :                                                                               \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                   "xmm9", "xmm10", "xmm11", "xmm12");                                           \
  }
#else
#define LOOP(instructions)                                                                       \
  [](int64_t turns) {                                                                            \
    asm volatile(".arch armv8.6-a\n1: .irp r,16,17,18,19,20,21,22,23,24,25,26,27\n" instructions \
                 "\n.endr\nsubs %0, %0, 1\nb.ne 1b"                                              \
                 : "+r"(turns)                                                                   \
                 :                                                                               \
                 : "cc", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25",   \
                   "v26", "v27");                                                                \
  }
#endif

}  // namespace

std::optional<double> MeasureCeiling(const kernel::MicroKernel& micro) {
#ifdef __x86_64__
  namespace x86 = kernel::x86;
  // AMX is held against the instruction that it has to beat.
  if (&micro == &x86::kAvx512Vnni || &micro == &x86::kAmx) {
    return BestRate(LOOP("vpdpbusd %%zmm15, %%zmm14, %%zmm\\r"), 12 * 64);
  }
  if (&micro == &x86::kAvxVnni) {
    return BestRate(LOOP("%{vex%} vpdpbusd %%ymm15, %%ymm14, %%ymm\\r"), 12 * 32);
  }
  if (&micro == &x86::kAvx512VnniWidened) {
    return BestRate(LOOP("vpdpwssd %%zmm15, %%zmm14, %%zmm\\r"), 12 * 32);
  }
  if (&micro == &x86::kAvxVnniWidened) {
    return BestRate(LOOP("%{vex%} vpdpwssd %%ymm15, %%ymm14, %%ymm\\r"), 12 * 16);
  }
  if (&micro == &x86::kPairs) {
    return BestRate(LOOP("vpmaddubsw %%ymm15, %%ymm14, %%ymm12\n"
                         "vpmaddwd %%ymm13, %%ymm12, %%ymm12\n"
                         "vpaddd %%ymm12, %%ymm\\r, %%ymm\\r"),
                    12 * 32);
  }
  if (&micro == &x86::kWidened) {
    return BestRate(LOOP("vpmaddwd %%ymm15, %%ymm14, %%ymm12\n"
                         "vpaddd %%ymm12, %%ymm\\r, %%ymm\\r"),
                    12 * 16);
  }
#elif defined(__aarch64__)
  if (&micro == &kernel::arm::kI8mm) {
    return BestRate(LOOP("usmmla v\\r\\().4s, v0.16b, v1.16b"), 12 * 32);
  }
  if (&micro == &kernel::arm::kDotProduct) {
    return BestRate(LOOP("sdot v\\r\\().4s, v0.16b, v1.16b"), 12 * 16);
  }
#endif
  return std::nullopt;
}

}  // namespace requant::bench
