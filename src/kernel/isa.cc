#include "kernel/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <array>
#include <atomic>
#include <cstdlib>

#include "kernel/onednn/integer_conv.h"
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
#endif

}  // namespace

std::string ToString(Isa isa) {
  constexpr std::array kNames{"scalar", "portable", "avx2", "avx_vnni", "avx512_vnni", "amx"};
  return kNames.at(static_cast<size_t>(isa));
}

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas{Isa::kScalar, Isa::kPortable};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2")) return isas;
  isas.push_back(Isa::kAvx2);
  if (HasAvxVnni()) isas.push_back(Isa::kAvxVnni);
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni")) {
    isas.push_back(Isa::kAvx512Vnni);
    if (onednn::HasAmx()) isas.push_back(Isa::kAmx);
  }
#endif
  return isas;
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
