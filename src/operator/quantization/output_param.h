#pragma once

#include "operator/quantization/ranges.h"

namespace requant {

/// The attributes with which an operator rounds its result to 8 bits.
struct OutputAttrs {
  static constexpr int kAuto = -1;

  int out_type;
  std::optional<float> min_calib_range;
  std::optional<float> max_calib_range;

  /// Throws if only one end is given.
  std::optional<Range> calibrated() const;
  /// `automatic` stands for "auto".
  DType TypeOr(DType automatic) const {
    return out_type == kAuto ? automatic : static_cast<DType>(out_type);
  }
  /// With "auto" as in MXNet's quantize_v2: uint8 if calibrated without negative values.
  DType Type() const;
};

template <int kDefaultType>
struct OutputParamWithDefault : dmlc::Parameter<OutputParamWithDefault<kDefaultType>>, OutputAttrs {
  DMLC_DECLARE_PARAMETER(OutputParamWithDefault) {
    auto& type = DMLC_DECLARE_FIELD(out_type)
                     .add_enum("auto", kAuto)
                     .add_enum("int8", static_cast<int>(DType::kInt8))
                     .add_enum("uint8", static_cast<int>(DType::kUint8))
                     .set_default(kDefaultType)
                     .describe("The type of the result.");
    // Only the conversions have a default type, and only they give int16.
    if (kDefaultType != kAuto) type.add_enum("int16", static_cast<int>(DType::kInt16));
    DMLC_DECLARE_FIELD(min_calib_range)
        .set_default({})
        .describe("The calibrated minimum of the result.");
    DMLC_DECLARE_FIELD(max_calib_range)
        .set_default({})
        .describe("The calibrated maximum of the result.");
  }
};

using OutputParam = OutputParamWithDefault<OutputAttrs::kAuto>;
using Int8OutputParam = OutputParamWithDefault<static_cast<int>(DType::kInt8)>;
template <>
dmlc::parameter::ParamManager* OutputParam::__MANAGER__();
template <>
dmlc::parameter::ParamManager* Int8OutputParam::__MANAGER__();

struct FloatOutputParam : dmlc::Parameter<FloatOutputParam> {
  bool enable_float_output;

  DMLC_DECLARE_PARAMETER(FloatOutputParam) {
    DMLC_DECLARE_FIELD(enable_float_output)
        .set_default(false)
        .describe("Gives one float32 output.");
  }
};

/// Of a node with either of the two parameter structs.
const OutputAttrs& OutputAttrsOf(const Node& node);
/// Nothing also for a node without such attributes.
std::optional<Range> CalibratedRange(const Node& node);
bool HasFloatOutput(const Node& node);

/// For FInferRange: writes the calibrated range, if there is one.
bool WriteCalibratedRange(const OpCall& call);

/// For Op::family: with a FloatOutputParam, the outputs are one float or three.
void FloatOrQuantizedOutput(Op& op);

/// The scratch memory that WriteCalibratedOrMeasured takes.
size_t MeasuringBytes(const OpCall& call);
/// Sets the output's range to the extremes of `values`.
void MeasureRange(const OpCall& call, const Tensor& values);
/// For FRangeSource.
inline RangeSource CalibratedOrMeasured(const Node& node) {
  return CalibratedRange(node) ? RangeSource::kCalibration : RangeSource::kBatch;
}

/// For an operator whose result has no natural range. `write(out, encoding)` computes it into a
/// tensor of any type. Without a calibrated range it is first computed in float, and measured.
template <class Write>
void WriteCalibratedOrMeasured(const OpCall& call, ScratchPieces& scratch, const Write& write) {
  const Quantized out = Quantized::Out(call);
  if (!WriteCalibratedRange(call)) {
    const Tensor values = scratch.TakeTensor<float>(out.data.shape(), out.data.layout());
    write(values, Encoding{});
    MeasureRange(call, values);
  }
  write(out.data, out.encoding());
}

}  // namespace requant
