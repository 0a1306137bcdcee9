#include "kernel/matmul/micro_kernel.h"

#include <algorithm>
#include <set>

namespace requant::kernel {
namespace {

/// The holder is the next in the table.
bool HasFailedItsTrial(const MicroKernel* kernel) {
  static const auto& failed = *new auto([] {
    const std::vector<const MicroKernel*>& table = MicroKernels();
    std::set<const MicroKernel*> losers;
    for (size_t i = 0; i + 1 < table.size(); ++i) {
      if (!table[i]->is_on_trial || !CpuHas(table[i]->needs)) continue;
      if (!WinsTrial(*table[i], *table[i + 1])) losers.insert(table[i]);
    }
    return losers;
  }());
  return failed.count(kernel) != 0;
}

/// The table's last suits every search.
template <class Suits>
const MicroKernel& FirstOf(Isa isa, const Suits& suits) {
  return **std::find_if(MicroKernels().begin(), MicroKernels().end(), [&](const MicroKernel* k) {
    return Includes(isa, k->needs) && suits(*k) && !(k->is_on_trial && HasFailedItsTrial(k));
  });
}

}  // namespace

const std::vector<const MicroKernel*>& MicroKernels() {
  // Never freed, since threads may still multiply while the process ends.
  static const auto& table = *new std::vector {
#if defined(__x86_64__)
    &x86::kAmx, &x86::kAvx512Vnni, &x86::kAvxVnni, &x86::kAvx512VnniWidened, &x86::kAvxVnniWidened,
        &x86::kPairs, &x86::kWidened,
#elif defined(__aarch64__)
    &arm::kI8mm, &arm::kDotProduct,
#endif
        &simd::kWidened, &reference::kWidened,
  };
  return table;
}

const MicroKernel& ChooseMicroKernel(const Filter& filter, Isa isa) {
  return FirstOf(isa, [&](const MicroKernel& k) { return k.suits == nullptr || k.suits(filter); });
}

const MicroKernel& ChooseWideMicroKernel(Isa isa) {
  return FirstOf(isa, [](const MicroKernel& k) { return k.data == DType::kInt16; });
}

}  // namespace requant::kernel
