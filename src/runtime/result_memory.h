#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "core/fork.h"

namespace requant {

/// From this size on, a step writes a result straight into the memory that the caller gets.
constexpr size_t kLargeResultBytes = size_t{16} << 10;

/// Memory for large results, which comes back when the caller drops them. Fresh pages would cost a
/// decoder more than copying its cache does.
class ResultMemory : public std::enable_shared_from_this<ResultMemory> {
 public:
  /// It may outlive this object.
  std::shared_ptr<void> Take(size_t bytes);
  /// Keeps no more idle memory than a run needs whose large results have so many bytes.
  void KeepEnoughFor(size_t bytes);

 private:
  using Block = std::shared_ptr<std::byte>;

  void GiveBack(size_t capacity, Block block);
  void DropSmallest();

  ForkSafeMutex mutex_;
  std::multimap<size_t, Block> idle_;
  size_t idle_bytes_ = 0;
  size_t most_bytes_ = 0;
};

}  // namespace requant
