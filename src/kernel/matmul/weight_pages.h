#pragma once

// Each run reads all of a model's weights. From huge pages that is up to a quarter faster, and a
// single layer is too small to fill one.

#include <cstddef>
#include <memory>

namespace requant::kernel {

/// While it lives, the weights that this thread packs lie side by side, if there are enough.
class WeightPages {
 public:
  explicit WeightPages(size_t model_bytes);
  WeightPages(const WeightPages&) = delete;
  WeightPages& operator=(const WeightPages&) = delete;
  ~WeightPages();

  /// If so, no packed weight takes the place of one that was freed.
  bool is_used() const { return block_ != nullptr; }

  /// As AllocateAligned.
  static std::shared_ptr<std::byte> Allocate(size_t bytes);

 private:
  size_t block_bytes_;
  std::shared_ptr<std::byte> block_;
  size_t taken_ = 0;
  WeightPages* outer_;
};

}  // namespace requant::kernel
