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
    if (hole->bytes >= bytes && (best == holes_.end() || hole->bytes < best->bytes)) best = hole;
  }
  if (best == holes_.end()) {
    // A hole at the very end can grow.
    if (!holes_.empty() && holes_.back().end() == size_) {
      size_ = holes_.back().offset;
      holes_.pop_back();
    }
    size_ += bytes;
    return size_ - bytes;
  }
  const size_t offset = best->offset;
  *best = {offset + bytes, best->bytes - bytes};
  if (best->bytes == 0) holes_.erase(best);
  return offset;
}

void ArenaPlanner::GiveBack(size_t offset, size_t bytes) {
  if (bytes == 0) return;
  Hole freed{offset, Aligned(bytes)};
  const auto next = std::partition_point(holes_.begin(), holes_.end(),
                                         [&](const Hole& hole) { return hole.offset < offset; });
  const bool touches_next = next != holes_.end() && next->offset == freed.end();
  if (touches_next) freed.bytes += next->bytes;
  if (next != holes_.begin() && std::prev(next)->end() == offset) {
    std::prev(next)->bytes += freed.bytes;
    if (touches_next) holes_.erase(next);
  } else if (touches_next) {
    *next = freed;
  } else {
    holes_.insert(next, freed);
  }
}

}  // namespace requant
