#include "core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "requant/plugin/format.h"

namespace requant {
namespace {

/// From this size on, memory holds a whole huge page. The first write to each small page costs
/// several times what a kernel spends on it.
constexpr size_t kHugeBytes = size_t{4} << 20;

/// Only a hint, so a refusal does not matter.
void AskForHugePages(void* memory, size_t bytes) {
  constexpr uintptr_t kHugePage = uintptr_t{2} << 20;
  const auto start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = RoundUp(start, kHugePage);
  madvise(reinterpret_cast<void*>(first), (start + bytes - first) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
}

}  // namespace

std::shared_ptr<std::byte> AllocateAligned(size_t bytes) {
  // The kernel may promise more than it has, and then kill the process in place of an error.
  static const size_t physical_bytes =
      static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* memory = nullptr;
  if (bytes > physical_bytes ||
      posix_memalign(&memory, kAlignment, std::max<size_t>(bytes, 1)) != 0) {
    Fail("cannot allocate {} MB of memory. Use a smaller batch or input", bytes / 1000000);
  }
  if (bytes >= kHugeBytes) AskForHugePages(memory, bytes);
  return {static_cast<std::byte*>(memory), [](std::byte* pointer) { std::free(pointer); }};
}

}  // namespace requant
