#include "kernel/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

std::atomic<Isa>& Active() {
  static std::atomic<Isa> active = [] {
    const char* name = std::getenv("REQUANT_ISA");
    return ChooseIsa(name != nullptr ? name : "");
  }();
  return active;
}

#ifdef __x86_64__
/// Not every compiler's __builtin_cpu_supports knows it.
bool HasAvxVnni() {
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) != 0 &&
         (features & 1U << 4) != 0;
}

/// Linux lets a process use the tile registers only once it has asked.
bool HasAmx() {
  constexpr unsigned kTileAndInt8 = 3U << 24;
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & kTileAndInt8) == kTileAndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

}  // namespace

std::string ToString(Isa isa) {
  constexpr std::array kNames{"scalar",      "portable", "avx2",    "avx_vnni",
                              "avx512_vnni", "amx",      "dotprod", "i8mm"};
  return kNames.at(static_cast<size_t>(isa));
}

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas{Isa::kScalar, Isa::kPortable};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2")) return isas;
  isas.push_back(Isa::kAvx2);
  if (HasAvxVnni()) isas.push_back(Isa::kAvxVnni);
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    isas.push_back(Isa::kAvx512Vnni);
    if (HasAmx()) isas.push_back(Isa::kAmx);
  }
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return isas;
  isas.push_back(Isa::kDotProduct);
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) isas.push_back(Isa::kI8mm);
#endif
  return isas;
}

bool CpuHas(Isa isa) {
  const std::vector<Isa> isas = SupportedIsas();
  return std::find(isas.begin(), isas.end(), isa) != isas.end();
}

Isa ChooseIsa(const std::string& name) {
  const std::vector<Isa> supported = SupportedIsas();
  if (name.empty()) return supported.back();
  std::vector<std::string> names;
  for (const Isa isa : supported) {
    if (name == ToString(isa)) return isa;
    names.push_back(ToString(isa));
  }
  Fail("REQUANT_ISA is '{}', but on this CPU the choices are {}", name, QuoteList(names));
}

Isa ActiveIsa() { return Active().load(std::memory_order_relaxed); }

IsaOverride::IsaOverride(Isa isa) : outer_(Active().exchange(isa)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only the first call of Active can throw.
IsaOverride::~IsaOverride() { Active() = outer_; }

}  // namespace requant::kernel
