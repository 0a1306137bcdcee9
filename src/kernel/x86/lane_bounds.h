#pragma once

// Proves that a sum of products fits int16.
//
// vpmaddubsw leaves two int16 lanes for each channel: one for bytes 0 and 1 of a step, and one for
// bytes 2 and 3. Added up over a span of steps, a lane is the dot product of some data d and some
// weights w, and so at most |d| |w| in size (Cauchy and Schwarz). The weights' side is known when
// they are packed, and the data's is measured once for all panels.
//
// The data counts from a centre, which makes |d| small where the codes do not lie near 0.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernel/x86/gemm.h"

namespace requant::kernel::x86 {

/// The spans that are tried, in steps.
constexpr int64_t kLongSpan = 8;
constexpr int64_t kShortSpan = 4;

/// A value for each of the two lanes.
struct LanePair {
  int16_t even;
  int16_t odd;
};

/// For each long span of a panel, the most that |d|^2 / 4 may be: over the whole span, and over
/// each of its halves.
struct SpanLimits {
  LanePair whole;
  LanePair halves[2];
};

/// Appends those of one panel of int8 weights.
void AddSpanLimits(const std::byte* panel, int64_t steps, std::vector<SpanLimits>& limits);

/// The sizes of a block of data rows.
class DataNorms {
 public:
  static size_t BytesFor(int64_t steps);

  /// Reads the data side of `product`.
  DataNorms(const PanelProduct& product, std::byte* memory);

  uint8_t centre() const { return centre_; }

  /// For each span of `span` steps, sets a bit for each row whose lanes might overflow. Gives up
  /// with false once there are more than `most` of them.
  bool FindRisks(const SpanLimits* limits, int64_t span, int64_t most, uint64_t* risks) const;

 private:
  int64_t steps_;
  int64_t rows_;
  uint8_t centre_;
  std::byte* norms_;
};

}  // namespace requant::kernel::x86
