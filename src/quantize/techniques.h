#pragma once

#include "requant/quantize.h"

namespace requant {

/// What a calibration method stands for. `auto` is the preset that has them all.
struct Techniques {
  /// Throws for a name in `enable` or `disable` that is none of these.
  explicit Techniques(const QuantizeOptions& options = {});

  /// Never kAuto.
  CalibrationMethod range_method;
  bool headroom = false;         ///< Ranges allow for what the samples did not show.
  bool function_ranges = false;  ///< Ahead of a table, the error in its result decides.
  bool row_ranges = false;       ///< For layers that lose too much with one range.
  bool int16 = false;            ///< For depthwise layers whose channels lose too much in 8 bits.
  bool equalization = false;
  bool smoothquant = false;
  bool repair = false;
  bool gptq = true;
};

}  // namespace requant
