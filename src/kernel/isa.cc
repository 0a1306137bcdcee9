#include "kernel/isa.h"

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

}  // namespace

std::string ToString(Isa isa) { return isa == Isa::kAvx2 ? "avx2" : "scalar"; }

std::vector<Isa> SupportedIsas() {
  std::vector<Isa> isas{Isa::kScalar};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) isas.push_back(Isa::kAvx2);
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

IsaOverride::~IsaOverride() { Active() = outer_; }

}  // namespace requant::kernel
