#pragma once

#include <cstddef>
#include <cstdint>

#include "core/memory.h"

namespace requant::kernel {

/// Cuts scratch memory into aligned arrays. Without the memory, it only counts their bytes.
class Pieces {
 public:
  explicit Pieces(std::byte* scratch) : scratch_(scratch) {}

  template <class T>
  void Take(T*& piece, int64_t count) {
    piece = scratch_ == nullptr ? nullptr : reinterpret_cast<T*>(scratch_ + bytes_);
    bytes_ += Aligned(count * sizeof(T));
  }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* scratch_;
  size_t bytes_ = 0;
};

}  // namespace requant::kernel
