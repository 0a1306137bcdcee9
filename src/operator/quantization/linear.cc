// These take every form that ONNX allows, and are plain loops. LowerLinearQuantization replaces the
// usual forms by the operators with ranges.

#include "operator/quantization/linear.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(LinearParam);

Range RangeOfLinear(float scale, int32_t zero_point, DType dtype) {
  const bool is_signed = dtype == DType::kInt8;
  const Range nearest = is_signed ? SymmetricRange(scale, dtype)
                                  : Range{static_cast<float>(-zero_point) * scale,
                                          static_cast<float>(UINT8_MAX - zero_point) * scale};
  for (const float away : {0.0F, 1.0F, -1.0F}) {
    Range range = nearest;
    float& wider = range.max >= -range.min ? range.max : range.min;
    wider = std::nextafter(wider, wider * (1 + away));
    if (is_signed) range.min = -range.max;
    if (EncodingOf(range, dtype).scale == scale) return range;
  }
  return nearest;
}

namespace {

enum Input { kData, kScale, kZeroPoint };

const DTypes kCodes{DType::kUint8, DType::kInt8, DType::kUint16, DType::kInt16, DType::kInt32};

Shapes LinearShapes(const Node& node, InputShapes& in) {
  const auto& param = node.param<LinearParam>();
  const Shape& data = in.symbolic(kData);
  Shape scales{1};
  if (param.axis &&
      (in[kScale].size() != 1 || in[kZeroPoint].size() != 1 || param.block_size > 0)) {
    const int axis = ResolveAxis(*param.axis, data);
    scales = param.block_size > 0 ? data : Shape{data[axis]};
    if (param.block_size > 0) {
      scales[axis] = DivideExtent(AddExtents(data[axis], param.block_size - 1), param.block_size);
    }
  }
  for (const int input : {kScale, kZeroPoint}) {
    if (in[input].size() != 1) in.Expect(input, scales);
  }
  return {data};
}

/// Sets each output to `convert(element, scale, zero point)`.
template <class Convert>
void ForEachElement(const OpCall& call, const Convert& convert) {
  const auto& param = call.node.param<LinearParam>();
  const Tensor& in = call.in[kData];
  const Tensor& out = call.out[0];
  const float* scales = call.in[kScale].data<float>();
  const Tensor& given = call.in[kZeroPoint];
  auto* zero_points = ScratchPieces(call.scratch).Take<int32_t>(given.size());
  ConvertElements(given.raw(), given.dtype(), zero_points, DType::kInt32, given.size());
  const bool many_scales = call.in[kScale].size() > 1;
  const bool many_zero_points = given.size() > 1;
  int64_t length = 1;
  int64_t inner = 1;
  if (many_scales || many_zero_points) {
    const int axis = ResolveAxis(param.axis.value(), in.shape());
    length = in.shape()[axis];
    inner = in.shape().size(axis + 1, in.shape().rank());
  }
  const auto place_of = [&](int64_t index) {
    const int64_t along = index / inner % length;
    if (param.block_size == 0) return along;
    const int64_t blocks = CeilDiv<int64_t>(length, param.block_size);
    return (index / inner / length * blocks + along / param.block_size) * inner + index % inner;
  };
  ParallelFor(in.size(), GrainFor(1), [&](int64_t begin, int64_t end, int) {
    std::array<double, 256> values;
    for (int64_t first = begin; first < end; first += values.size()) {
      const int64_t count = std::min<int64_t>(values.size(), end - first);
      ConvertElements(static_cast<const char*>(in.raw()) + first * SizeOf(in.dtype()), in.dtype(),
                      values.data(), DType::kFloat64, count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = many_scales || many_zero_points ? place_of(first + i) : 0;
        values[i] = convert(values[i], scales[many_scales ? place : 0],
                            zero_points[many_zero_points ? place : 0]);
      }
      ConvertElements(values.data(), DType::kFloat64,
                      static_cast<char*>(out.raw()) + first * SizeOf(out.dtype()), out.dtype(),
                      count);
    }
  });
}

void Quantize(const OpCall& call) {
  ForEachElement(call, [](double value, float scale, double zero_point) {
    const float steps = static_cast<float>(value) / scale;
    return (std::isnan(steps) ? 0 : std::nearbyint(steps)) + zero_point;
  });
}

void Dequantize(const OpCall& call) {
  ForEachElement(call, [](double code, float scale, double zero_point) {
    return static_cast<float>(code - zero_point) * scale;
  });
}

void IsLinear(Op& op) {
  op.inputs({"data", "scale", "zero_point"})
      .params<LinearParam>()
      .set_attr<FInferShape>(LinearShapes)
      .set_attr<FResourceRequest>([](const OpCall& call) {
        return ScratchPieces::BytesFor<int32_t>(call.in[kZeroPoint].size());
      });
}

Shapes TwoNumbers(InputShapes& in, const Shape& result) {
  for (const int input : {0, 1}) {
    if (in[input].size() != 1) in.Expect(input, {1});
  }
  return {result, result};
}

}  // namespace

REQUANT_REGISTER_OP(_requant_quantize_linear)
    .describe("round(data / scale) + zero_point, saturated to the zero point's type.")
    .family(IsLinear)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, kData, {DType::kFloat32, DType::kInt32});
      RequireType(node, in, kScale, {DType::kFloat32});
      RequireType(node, in, kZeroPoint, kCodes);
      return DTypes{in[kZeroPoint]};
    })
    .set_attr<FCompute>(Quantize);

REQUANT_REGISTER_OP(_requant_dequantize_linear)
    .describe("(data - zero_point) * scale.")
    .family(IsLinear)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, kData, kCodes);
      RequireType(node, in, kScale, {DType::kFloat32});
      RequireType(node, in, kZeroPoint, {in[kData]});
      return DTypes{DType::kFloat32};
    })
    .set_attr<FCompute>(Dequantize);

REQUANT_REGISTER_OP(_requant_range_to_linear)
    .describe("The scale and zero point of a range of uint8 codes. An empty range has the scale 1.")
    .inputs({"min_range", "max_range"})
    .outputs({"scale", "zero_point"})
    .set_attr<FInferShape>([](const Node&, InputShapes& in) { return TwoNumbers(in, {}); })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      return DTypes{FloatTypes(node, in)[0], DType::kUint8};
    })
    .set_attr<FCompute>([](const OpCall& call) {
      const Encoding encoding =
          EncodingOf(Range{*call.in[0].data<float>(), *call.in[1].data<float>()}, DType::kUint8);
      *call.out[0].data<float>() = encoding.empty() ? 1 : encoding.scale;
      *call.out[1].data<uint8_t>() = encoding.zero_point;
    });

REQUANT_REGISTER_OP(_requant_linear_to_range)
    .describe("The range of uint8 codes that have this scale and zero point.")
    .inputs({"scale", "zero_point"})
    .outputs({"min_range", "max_range"})
    .set_attr<FInferShape>([](const Node&, InputShapes& in) { return TwoNumbers(in, {1}); })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, 0, {DType::kFloat32});
      RequireType(node, in, 1, {DType::kUint8});
      return DTypes(2, DType::kFloat32);
    })
    .set_attr<FCompute>([](const OpCall& call) {
      const Range range =
          RangeOfLinear(*call.in[0].data<float>(), *call.in[1].data<uint8_t>(), DType::kUint8);
      *call.out[0].data<float>() = range.min;
      *call.out[1].data<float>() = range.max;
    });

}  // namespace requant
