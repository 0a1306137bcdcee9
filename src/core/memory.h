#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace requant {

/// A cache line, which also suits every vector width.
constexpr size_t kAlignment = 64;

template <class T>
constexpr T CeilDiv(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T RoundUp(T value, T multiple) {
  return CeilDiv(value, multiple) * multiple;
}

constexpr size_t Aligned(size_t bytes) { return RoundUp(bytes, kAlignment); }

/// Aligned, uninitialized, and never null. Throws Error if the machine lacks the memory.
std::shared_ptr<std::byte> AllocateAligned(size_t bytes);
/// For memory that every run goes through. From 1 MiB on, it is rounded up to whole huge pages.
std::shared_ptr<std::byte> AllocateOnHugePages(size_t bytes);

}  // namespace requant
