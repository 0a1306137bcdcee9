#pragma once

// Quantization as ONNX spells it, by a scale and a zero point.

#include "core/encoding.h"
#include "operator/common.h"

namespace requant {

struct LinearParam : dmlc::Parameter<LinearParam> {
  std::optional<int> axis;
  int block_size;

  DMLC_DECLARE_PARAMETER(LinearParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "The axis along which the scales lie. Default: there is one scale.");
    DMLC_DECLARE_FIELD(block_size)
        .set_default(0)
        .set_lower_bound(0)
        .describe(
            "If set, the scales have the data's rank, and each serves so many places of the axis.");
  }
};

/// The range whose encoding has this zero point and this scale: exactly if there is one, and else
/// within one ulp. The zero point of int8 must be 0.
Range RangeOfLinear(float scale, int32_t zero_point, DType dtype);

/// Whether a scale is positive, and small enough for a range.
inline bool IsRangeScale(float scale) { return scale > 1e-36F && scale < 1e36F; }

}  // namespace requant
