#include "core/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "core/last_use.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
/// From this size on, memory holds a whole huge page. The first write to each small page costs
/// several times what a kernel spends on it.
constexpr size_t kHugeBytes = 2 * kHugePage;

/// Only a hint, so a refusal does not matter.
void AskForHugePages(void* memory, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(memory);
  const uintptr_t first = RoundUp(start, kHugePage);
  madvise(reinterpret_cast<void*>(first), (start + bytes - first) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
}

}  // namespace

/// The deleter of what AllocateAligned gives, by which that is told from a caller's memory.
struct HeapBlock {
  void operator()(std::byte* /*aligned*/) const { std::free(start); }

  void* start;
  bool is_in_last_use = false;
  bool has_lost_values = false;
};

std::shared_ptr<std::byte> AllocateAligned(size_t bytes) {
  // The kernel may promise more than it has, and then kill the process in place of an error.
  static const size_t physical_bytes =
      static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  // Before glibc 2.38, posix_memalign leaves slivers that keep freed blocks from being used again.
  auto* block =
      static_cast<std::byte*>(bytes <= physical_bytes ? std::malloc(bytes + kAlignment) : nullptr);
  if (block == nullptr) {
    Fail(ErrorKind::kUnsupported, "cannot allocate {} MB of memory. Use a smaller batch or input",
         bytes / 1000000);
  }
  const size_t skipped = -reinterpret_cast<uintptr_t>(block) % kAlignment;
  std::byte* memory = block + skipped;
  ASAN_POISON_MEMORY_REGION(block, skipped);
  ASAN_POISON_MEMORY_REGION(memory + bytes, kAlignment - skipped);
  if (bytes >= kHugeBytes) AskForHugePages(memory, bytes);
  return {memory, HeapBlock{block}};
}

std::shared_ptr<std::byte> AllocateOnHugePages(size_t bytes) {
  if (bytes < kHugePage / 2) return AllocateAligned(bytes);
  const size_t whole = RoundUp(bytes, kHugePage);
  std::shared_ptr<std::byte> block = AllocateAligned(whole + kHugePage);
  std::byte* memory = block.get() + -reinterpret_cast<uintptr_t>(block.get()) % kHugePage;
  ASAN_POISON_MEMORY_REGION(memory + bytes, whole - bytes);
  return {block, memory};
}

void ReleasePages(void* first, size_t bytes) {
  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t begin = RoundUp(reinterpret_cast<uintptr_t>(first), page);
  const uintptr_t end = (reinterpret_cast<uintptr_t>(first) + bytes) / page * page;
  // If the system refuses, as for locked memory, the pages go when the array is freed.
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
}

LastUse::LastUse(const Tensor& tensor)
    : block_(tensor.owner().use_count() == 1 ? std::get_deleter<HeapBlock>(tensor.owner())
                                             : nullptr) {
  if (block_ != nullptr) block_->is_in_last_use = true;
}

LastUse::~LastUse() {
  if (block_ != nullptr) block_->is_in_last_use = false;
}

bool LastUse::has_lost_values() const { return block_ != nullptr && block_->has_lost_values; }

void LastUse::DoneWith(const Tensor& tensor, size_t first, size_t bytes) {
  auto* block = std::get_deleter<HeapBlock>(tensor.owner());
  if (block == nullptr || !block->is_in_last_use) return;
  block->has_lost_values = true;
  ReleasePages(static_cast<std::byte*>(tensor.raw()) + first, bytes);
}

}  // namespace requant
