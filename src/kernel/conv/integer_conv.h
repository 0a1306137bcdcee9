#pragma once

// Exact int8 convolutions. A matrix product is one with a single tap.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernel/conv/epilogue.h"
#include "kernel/conv/window.h"
#include "kernel/isa.h"

namespace requant::kernel {

/// Weights in the order (output channel, tap, input channel of the group).
struct Filter {
  int64_t groups = 1;
  int64_t out_channels = 0;
  int64_t taps = 1;
  int64_t group_inputs = 0;
  std::vector<int8_t> weights;

  int64_t depth() const { return taps * group_inputs; }
  int64_t in_channels() const { return groups * group_inputs; }
  int64_t group_outputs() const { return out_channels / groups; }
  const int8_t* row(int64_t out_channel) const { return weights.data() + out_channel * depth(); }
};

/// Channels-last int8 or uint8 data, or int16 for PackInt16Conv. Padding counts as the zero point.
struct ConvInput {
  const void* data;
  DType dtype;
  int32_t zero_point;
};

/// Packed weights, and the algorithm that reads them.
class IntegerConv {
 public:
  virtual ~IntegerConv() = default;

  virtual std::string name(const Window& window) const = 0;
  /// For the WorkerCount of the calling thread.
  virtual size_t ScratchBytes(const Window& window) const = 0;
  /// Hands bias + sum((q - zero point) * w) to the epilogue. The caller rules out int32 overflow.
  virtual void Run(const Window& window, const ConvInput& input, const Epilogue& epilogue,
                   std::byte* scratch) const = 0;
};

/// Chooses the fastest algorithm that is exact for these weights. Of `sliding`, only the kernel,
/// stride and dilation count.
std::unique_ptr<IntegerConv> PackConv(Filter filter, const Window& sliding, Isa isa);

/// For int16 data without a zero point. Its epilogue must have a FloatScaling, and a bias of zeros.
std::unique_ptr<IntegerConv> PackInt16Conv(Filter filter, const Window& sliding, Isa isa);

/// A transposed convolution, as one plain convolution for each phase of the stride. Its epilogue
/// takes no residual.
std::unique_ptr<IntegerConv> PackTransposedConv(const Filter& filter, const Window& window,
                                                Isa isa);

/// For a layer with at most 8 output channels whose windows overlap. Null for any other.
std::unique_ptr<IntegerConv> TryPackThinConv(const Filter& filter, const Window& sliding, Isa isa);

/// Such a layer has a kernel of its own, which needs no bound on its weights.
inline bool IsDepthwise(int64_t groups, int64_t group_inputs, int64_t out_channels) {
  return groups > 1 && group_inputs == 1 && out_channels == groups;
}

/// The most by which two neighbouring weights may sum, if vpmaddubsw is never to saturate.
constexpr int kPairBound = 128;

/// Whether weights 2k and 2k + 1 of every row keep the pair bound.
bool IsPairBounded(const Filter& filter);

/// The largest size that a sum can reach, for any data and zero point.
int64_t SumBound(const Filter& filter);

/// The sum of each row.
std::vector<int32_t> RowSums(const Filter& filter);

namespace reference {
std::unique_ptr<IntegerConv> PackConv(Filter filter);
}

}  // namespace requant::kernel
