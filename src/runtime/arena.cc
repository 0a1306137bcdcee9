#include "runtime/arena.h"

#include <algorithm>
#include <iterator>

#include "core/memory.h"

namespace requant {

size_t ArenaPlanner::Take(size_t bytes) {
  bytes = Aligned(bytes);
  if (bytes == 0) return 0;
  auto best = holes_.end();
  for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
    if (hole->second >= bytes && (best == holes_.end() || hole->second < best->second)) best = hole;
  }
  if (best == holes_.end()) {
    // A hole at the very end can grow.
    if (holes_.empty() || holes_.rbegin()->first + holes_.rbegin()->second != size_) {
      holes_[size_] = 0;
    }
    best = std::prev(holes_.end());
    best->second = bytes;
    size_ = best->first + bytes;
  }
  const auto [offset, room] = *best;
  holes_.erase(best);
  if (room > bytes) holes_[offset + bytes] = room - bytes;
  return offset;
}

void ArenaPlanner::GiveBack(size_t offset, size_t bytes) {
  if (bytes == 0) return;
  auto hole = holes_.emplace(offset, Aligned(bytes)).first;
  const auto join_with_next = [&](auto first) {
    const auto next = std::next(first);
    if (next == holes_.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    holes_.erase(next);
  };
  join_with_next(hole);
  if (hole != holes_.begin()) join_with_next(std::prev(hole));
}

}  // namespace requant
