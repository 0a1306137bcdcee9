#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "core/memory.h"
#include "requant/tensor.h"

namespace requant::test {

/// A copy that ends at an unmapped page, so that a kernel that reads or writes past it crashes.
inline Tensor Guarded(const Tensor& tensor) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = RoundUp(tensor.bytes(), page);
  auto* memory = static_cast<char*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + usable, page, PROT_NONE);
  void* data = std::memcpy(memory + usable - tensor.bytes(), tensor.raw(), tensor.bytes());
  const std::shared_ptr<void> owner(memory, [=](void* start) { munmap(start, usable + page); });
  return Tensor::View(data, tensor.dtype(), tensor.shape(), tensor.layout(), owner);
}

}  // namespace requant::test
