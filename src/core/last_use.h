#pragma once

// Rearranging a weight takes its size twice, unless its memory goes back to the system piece by
// piece while the new form grows.

#include <cstddef>

#include "requant/tensor.h"

namespace requant {

struct HeapBlock;

/// Smaller arrays are freed whole, and the next one takes their place without a page fault.
constexpr size_t kReleasedPieceBytes = size_t{2} << 20;

/// Gives back the whole pages among these bytes of the heap, whose values are lost.
void ReleasePages(void* first, size_t bytes);

/// While it lives, DoneWith may destroy the tensor's values, if nobody else holds them.
class LastUse {
 public:
  explicit LastUse(const Tensor& tensor);
  LastUse(const LastUse&) = delete;
  LastUse& operator=(const LastUse&) = delete;
  ~LastUse();

  bool has_lost_values() const;

  /// For a packer, which will not read these bytes of the tensor again. Without a LastUse, they
  /// stay.
  static void DoneWith(const Tensor& tensor, size_t first, size_t bytes);

 private:
  HeapBlock* block_;
};

}  // namespace requant
