#pragma once

#include <cstddef>
#include <cstdint>

#include "kernel/integer_conv.h"

namespace requant::kernel {

/// A convolution as products of gathered patches with weights, a block of sums at a time. It cuts
/// the work up, gathers and finishes; a subclass has the weights, and multiplies.
class PatchConv : public IntegerConv {
 public:
  size_t ScratchBytes(const Window& window) const final;
  void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
           std::byte* scratch) const final;

 protected:
  struct Sizes {
    int64_t groups;
    int64_t group_inputs;
    int64_t group_outputs;
    int64_t depth;  ///< The codes in a patch.
    int64_t block_rows;
    int64_t block_cols;
  };

  /// The raw codes of up to `block_rows` patches.
  struct Patches {
    const uint8_t* codes;
    int64_t stride;
    int64_t rows;
  };

  explicit PatchConv(const Sizes& sizes) : sizes_(sizes) {}

  const Sizes& sizes() const { return sizes_; }

 private:
  /// The size of each worker's `room`.
  virtual size_t RoomBytes() const = 0;
  /// Puts the patches into `room`, in the form that Multiply reads.
  virtual void Arrange(const Patches& patches, const ConvInput& input, std::byte* room) const = 0;
  /// Writes sum((q - zero point) * w). `block.sums` has room for a whole block, even at an edge.
  virtual void Multiply(std::byte* room, const ConvInput& input, const SumBlock& block) const = 0;

  int64_t patch_stride() const;
  size_t SumBytes() const;
  size_t WorkerBytes() const;

  Sizes sizes_;
};

}  // namespace requant::kernel
