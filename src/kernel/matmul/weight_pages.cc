#include "kernel/matmul/weight_pages.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "core/memory.h"

namespace requant::kernel {
namespace {

/// A smaller model would leave too much of its last page unused.
constexpr size_t kLeastModelBytes = size_t{2} << 20;
constexpr size_t kMostBlockBytes = size_t{64} << 20;
/// From this size on, AllocateAligned asks for huge pages itself.
constexpr size_t kOwnPagesBytes = size_t{4} << 20;

thread_local WeightPages* current = nullptr;

}  // namespace

WeightPages::WeightPages(size_t model_bytes)
    : block_bytes_(model_bytes >= kLeastModelBytes
                       ? std::min(2 * model_bytes + kOwnPagesBytes, kMostBlockBytes)
                       : 0),
      outer_(std::exchange(current, this)) {}

WeightPages::~WeightPages() { current = outer_; }

std::shared_ptr<std::byte> WeightPages::Allocate(size_t bytes) {
  WeightPages* const pages = current;
  if (pages == nullptr || pages->block_bytes_ == 0 || bytes >= kOwnPagesBytes)
    return AllocateAligned(bytes);
  // The pages past the last weight are never touched, and so take no memory.
  if (!pages->block_ || pages->taken_ + bytes >= pages->block_bytes_) {
    malloc_trim(0);  // No weight will fill the holes that reading and compiling have left.
    pages->block_ = AllocateOnHugePages(pages->block_bytes_);
    pages->taken_ = 0;
  }
  std::byte* const first = pages->block_.get() + pages->taken_;
  pages->taken_ += Aligned(bytes);
  return {pages->block_, first};
}

}  // namespace requant::kernel
