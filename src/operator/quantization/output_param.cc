#include "operator/quantization/output_param.h"

#include "kernel/elementwise/bytes.h"
#include "operator/quantization/layer_tail.h"

namespace requant {

template <>
REQUANT_REGISTER_PARAMETER(OutputParam);
template <>
REQUANT_REGISTER_PARAMETER(Int8OutputParam);
REQUANT_REGISTER_PARAMETER(FloatOutputParam);

std::optional<Range> OutputAttrs::calibrated() const {
  if (min_calib_range && max_calib_range) return Range{*min_calib_range, *max_calib_range};
  if (min_calib_range || max_calib_range) {
    Fail("only one of min_calib_range and max_calib_range is set. Set both, or neither");
  }
  return std::nullopt;
}

DType OutputAttrs::Type() const {
  const std::optional<Range> range = calibrated();
  return TypeOr(range && range->min >= 0 ? DType::kUint8 : DType::kInt8);
}

const OutputAttrs& OutputAttrsOf(const Node& node) {
  if (const auto* param = node.find_param<OutputParam>()) return *param;
  return node.param<Int8OutputParam>();
}

std::optional<Range> CalibratedRange(const Node& node) {
  if (node.find_param<OutputParam>() == nullptr && node.find_param<Int8OutputParam>() == nullptr) {
    return std::nullopt;
  }
  return OutputAttrsOf(node).calibrated();
}

bool HasFloatOutput(const Node& node) {
  const auto* param = node.find_param<FloatOutputParam>();
  return param != nullptr && param->enable_float_output;
}

bool WriteCalibratedRange(const OpCall& call) {
  const std::optional<Range> range = CalibratedRange(call.node);
  if (range) Quantized::Out(call).SetRange(*range);
  return range.has_value();
}

void FloatOrQuantizedOutput(Op& op) {
  const Names all{"output", "min_output", "max_output"};
  op.outputs(all, [=](const Node& node) {
    return HasFloatOutput(node) && !TailQuantizes(node) ? Names{"output"} : all;
  });
}

size_t MeasuringBytes(const OpCall& call) {
  return CalibratedRange(call.node) ? 0 : ScratchPieces::BytesFor<float>(call.out[0].size());
}

void MeasureRange(const OpCall& call, const Tensor& values) {
  Quantized::Out(call).SetRange(kernel::Extremes(values));
}

}  // namespace requant
