#pragma once

#include <cstddef>
#include <vector>

namespace requant {

/// Hands out places in one block of memory, and reuses those that are given back.
class ArenaPlanner {
 public:
  /// Returns an aligned offset.
  size_t Take(size_t bytes);
  void GiveBack(size_t offset, size_t bytes);
  size_t size() const { return size_; }

 private:
  struct Hole {
    size_t end() const { return offset + bytes; }

    size_t offset;
    size_t bytes;
  };

  std::vector<Hole> holes_;  // By offset. No two touch.
  size_t size_ = 0;
};

}  // namespace requant
