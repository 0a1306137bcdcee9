// The operators at the borders between types: quantize, quantize_v2, dequantize and requantize.

#include "operator/quantization/output_param.h"

namespace requant {
namespace {

using kernel::Formula;

struct QuantizeParam : dmlc::Parameter<QuantizeParam> {
  int out_type;

  DMLC_DECLARE_PARAMETER(QuantizeParam) {
    DMLC_DECLARE_FIELD(out_type)
        .add_enum("int8", static_cast<int>(DType::kInt8))
        .add_enum("uint8", static_cast<int>(DType::kUint8))
        .set_default(static_cast<int>(DType::kUint8))
        .describe("The type of the result.");
  }
};
REQUANT_REGISTER_PARAMETER(QuantizeParam);

struct DequantizeParam : dmlc::Parameter<DequantizeParam> {
  int out_type;

  DMLC_DECLARE_PARAMETER(DequantizeParam) {
    DMLC_DECLARE_FIELD(out_type)
        .add_enum("float32", 0)
        .set_default(0)
        .describe("The type of the result.");
  }
};
REQUANT_REGISTER_PARAMETER(DequantizeParam);

size_t FactorBytes(const OpCall& call) { return Quantized::In(call, 0, 1).factor_bytes(); }

/// Quantizes the first input into the output's ranges, which are written already.
void QuantizeIntoRanges(const OpCall& call) {
  const Quantized out = Quantized::Out(call);
  if (out.data.size() == 0) return;
  const Tensor scales = ScratchPieces(call.scratch).TakeTensor<float>(out.min.shape());
  Encoding widest = out.encoding();
  for (int64_t index = 0; index < scales.size(); ++index) {
    const Encoding encoding = out.encoding(index);
    scales.data<float>()[index] = encoding.scale;
    if (!encoding.empty()) widest = encoding;
  }
  widest.zero_point = out.zero_point();
  kernel::Combine(Formula::kQuantize, {call.in[0], 0, scales}, {}, out.data, widest);
}

bool QuantizeRange(const OpCall& call) {
  const Quantized given = Quantized::In(call, 0, 1);
  if (!given.range_is_known()) return false;
  for (int64_t index = 0; index < given.min.size(); ++index) {
    Quantized::Out(call).SetRange(given.range(index), index);
  }
  return true;
}

bool QuantizeV2Range(const OpCall& call) {
  if (WriteCalibratedRange(call)) return true;
  const DType dtype = call.in[0].dtype();
  if (dtype == DType::kFloat32) return false;
  Quantized::Out(call).SetRange({0, dtype == DType::kUint8 ? 255.0F : 127.0F});
  return true;
}

void QuantizeV2(const OpCall& call) {
  if (!QuantizeV2Range(call)) MeasureRange(call, call.in[0]);
  call.in[0].dtype() == DType::kFloat32 ? QuantizeIntoRanges(call) : Copy(call.in[0], call.out[0]);
}

void Rescale(const OpCall& call, ScratchPieces scratch, const Tensor& out,
             const Encoding& encoding) {
  kernel::Combine(Formula::kScale, Quantized::In(call, 0, 1).InStepsOf(encoding.scale, scratch), {},
                  out, encoding);
}

void Requantize(const OpCall& call) {
  ScratchPieces scratch(call.scratch);
  WriteCalibratedOrMeasured(call, scratch, [&](const Tensor& out, const Encoding& encoding) {
    Rescale(call, scratch, out, encoding);
  });
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_quantize)
    .describe("Rounds float data to 8 bits, in the range that its other two inputs give.")
    .inputs({"data", "min_range", "max_range"})
    .outputs(NumberedNames("output", 3))
    .params<QuantizeParam>()
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      ExpectRanges(in, 1, in.symbolic(0));
      return WithRange(in.symbolic(0), in[1].size() == 1 ? Shape{1} : in[1]);
    })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      FloatTypes(node, in);
      return WithRange(static_cast<DType>(node.param<QuantizeParam>().out_type));
    })
    .set_attr<FQuantized>(QuantizedFrom::kFloats)
    .set_attr<FInferRange>(QuantizeRange)
    .set_attr<FResourceRequest>(FactorBytes)
    .set_attr<FCompute>([](const OpCall& call) {
      QuantizeRange(call);
      QuantizeIntoRanges(call);
    });

REQUANT_REGISTER_OP(_contrib_quantize_v2)
    .describe(
        "Rounds float data to 8 or 16 bits, in the calibrated range or else in the data's own. "
        "8-bit "
        "data is copied.")
    .outputs(NumberedNames("output", 3))
    .params<Int8OutputParam>()
    .set_attr<FInferShape>([](const Node&, InputShapes& in) { return WithRange(in.symbolic(0)); })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, 0, {DType::kFloat32, DType::kUint8, DType::kInt8});
      return WithRange(Is8Bit(in[0]) ? in[0] : OutputAttrsOf(node).Type());
    })
    .set_attr<FQuantized>(QuantizedFrom::kFloats)
    .set_attr<FInferRange>(QuantizeV2Range)
    .set_attr<FResourceRequest>([](const OpCall&) { return sizeof(float); })
    .set_attr<FCompute>(QuantizeV2)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FRangeSource>(CalibratedOrMeasured);

REQUANT_REGISTER_OP(_contrib_dequantize)
    .describe("Turns int8, uint8, int16 or int32 codes into the float values that they stand for.")
    .inputs({"data", "min_range", "max_range"})
    .params<DequantizeParam>()
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      ExpectRanges(in, 1, in.symbolic(0));
      return Shapes{in.symbolic(0)};
    })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireQuantized(node, in, 0, 1, {DType::kUint8, DType::kInt8, DType::kInt16, DType::kInt32});
      return DTypes{DType::kFloat32};
    })
    .set_attr<FResourceRequest>(FactorBytes)
    .set_attr<FCompute>([](const OpCall& call) {
      Rescale(call, ScratchPieces(call.scratch), call.out[0], {});
    })
    .set_attr<FFollowsLayout>(true);

REQUANT_REGISTER_OP(_contrib_requantize)
    .describe(
        "Rounds int32 or 8-bit codes to 8 bits, in the calibrated range or else in the data's own.")
    .inputs({"data", "min_range", "max_range"})
    .outputs(NumberedNames("output", 3))
    .params<Int8OutputParam>()
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      ExpectRanges(in, 1, in.symbolic(0));
      return WithRange(in.symbolic(0));
    })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireQuantized(node, in, 0, 1, kCodeTypes);
      return WithRange(OutputAttrsOf(node).Type());
    })
    .set_attr<FQuantized>(QuantizedFrom::kCodes)
    .set_attr<FInferRange>(WriteCalibratedRange)
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return MeasuringBytes(call) + FactorBytes(call);
    })
    .set_attr<FCompute>(Requantize)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FRangeSource>(CalibratedOrMeasured);

}  // namespace requant
