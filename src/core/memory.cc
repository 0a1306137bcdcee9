#include "core/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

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
  // Before glibc 2.38, posix_memalign leaves slivers that keep freed blocks from being used again.
  auto* block =
      static_cast<std::byte*>(bytes <= physical_bytes ? std::malloc(bytes + kAlignment) : nullptr);
  if (block == nullptr) {
    Fail("cannot allocate {} MB of memory. Use a smaller batch or input", bytes / 1000000);
  }
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % kAlignment;
  std::byte* memory = block + skipped;
  ASAN_POISON_MEMORY_REGION(block, skipped);
  ASAN_POISON_MEMORY_REGION(memory + bytes, kAlignment - skipped);
  if (bytes >= kHugeBytes) AskForHugePages(memory, bytes);
  return {memory, [block](std::byte*) { std::free(block); }};
}

}  // namespace requant
