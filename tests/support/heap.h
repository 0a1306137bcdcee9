#pragma once

#include <malloc.h>

#include <cstddef>

namespace requant::test {

/// What glibc's allocator has handed out to all threads. 0 under a sanitizer, which has its own.
inline size_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace requant::test

#define SKIP_IF_THE_HEAP_IS_HIDDEN() \
  if (HeapBytes() == 0) GTEST_SKIP() << "a sanitizer has replaced the allocator"
