#include "runtime/result_memory.h"

#include <sanitizer/asan_interface.h>

#include <new>
#include <utility>

#include "core/memory.h"

namespace requant {

std::shared_ptr<void> ResultMemory::Take(size_t bytes) {
  // With room to spare, a block also serves a result that grows from run to run.
  size_t capacity = bytes + bytes / 8;
  Block block;
  {
    const std::lock_guard lock(mutex_);
    auto found = idle_.lower_bound(bytes);
    const bool fits = found != idle_.end() && found->first <= bytes + bytes / 4;
    if (fits) {
      capacity = found->first;
      block = found->second;
    }
    // A new block takes the place of the one that was outgrown.
    if (fits || found != idle_.begin()) {
      if (!fits) --found;
      idle_bytes_ -= found->first;
      idle_.erase(found);
    }
  }
  if (!block) block = AllocateAligned(capacity);
  std::byte* const memory = block.get();
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  ASAN_POISON_MEMORY_REGION(memory + bytes, capacity - bytes);
  return {memory, [home = weak_from_this(), capacity, held = std::move(block)](void*) mutable {
            if (const auto alive = home.lock()) alive->GiveBack(capacity, std::move(held));
          }};
}

void ResultMemory::KeepEnoughFor(size_t bytes) {
  const std::lock_guard lock(mutex_);
  most_bytes_ = bytes + bytes / 4;
  while (idle_bytes_ > most_bytes_) DropSmallest();
}

void ResultMemory::GiveBack(size_t capacity, Block block) {
  const std::lock_guard lock(mutex_);
  if (idle_bytes_ + capacity > most_bytes_) return;
  try {
    idle_.emplace(capacity, std::move(block));
  } catch (const std::bad_alloc&) {
    return;  // A deleter must not throw. The block is freed instead.
  }
  idle_bytes_ += capacity;
}

void ResultMemory::DropSmallest() {
  idle_bytes_ -= idle_.begin()->first;
  idle_.erase(idle_.begin());
}

}  // namespace requant
