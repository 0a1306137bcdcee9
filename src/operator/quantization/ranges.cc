#include "operator/quantization/ranges.h"

namespace requant {
namespace {

template <class... Attr>
void Inherit(const Op& base, Op& op) {
  ((base.attr<Attr>() != nullptr ? op.set_attr<Attr>(*base.attr<Attr>()) : op), ...);
}

}  // namespace

int32_t Quantized::zero_point() const {
  if (data.dtype() != DType::kUint8 || min.size() == 0) return 0;
  const int32_t first = encoding().zero_point;
  for (int64_t index = 1; index < min.size(); ++index) {
    if (encoding(index).zero_point != first) {
      Fail("uint8 data has ranges with different zero points. Use int8, or a single range");
    }
  }
  return first;
}

float Quantized::reach() const {
  float most = 0;
  for (int64_t index = 0; index < min.size(); ++index) {
    // Rounding the zero point can move the ends of uint8 past those of the range.
    const Encoding codes = encoding(index);
    const float ends = codes.zero_point == 0 ? 0
                                             : std::max(-DequantizeValue(codes.lowest, codes),
                                                        DequantizeValue(codes.highest, codes));
    most = std::max({most, ends, range(index).magnitude()});
  }
  return most;
}

void Quantized::SetRange(Range range, int64_t index) const {
  EncodingOf(range, data.dtype());  // Throws for a bad range, before symmetry can hide it.
  if (data.dtype() != DType::kUint8) range = {-range.magnitude(), range.magnitude()};
  min.data<float>()[index] = range.min;
  max.data<float>()[index] = range.max;
}

kernel::Term Quantized::InStepsOf(double out_scale, ScratchPieces& scratch) const {
  const Tensor factors = scratch.TakeTensor<float>(min.shape(), min.layout());
  auto* values = factors.data<float>();
  const int64_t count = min.size();
  for (int64_t index = 0; index < count; ++index) {
    values[index] = FactorBetween(encoding(index), out_scale);
  }
  return {data, zero_point(), factors};
}

void ExpectOneRange(InputShapes& in, int range) {
  if (!in.known(range) || in[range].size() != 1) in.Expect(range, {1});
  in.Expect(range + 1, in[range]);
}

void ExpectRanges(InputShapes& in, int range, const Shape& data) {
  if (in.known(range) && BroadcastsTo(in.symbolic(range), data)) {
    in.Expect(range + 1, in.symbolic(range));
  } else {
    ExpectOneRange(in, range);
  }
}

void RequireQuantized(const Node& node, const DTypes& in, int data, int range,
                      const DTypes& allowed) {
  RequireType(node, in, data, allowed);
  RequireType(node, in, range, {DType::kFloat32});
  RequireType(node, in, range + 1, {DType::kFloat32});
}

void OneQuantizedInput(Op& op) { op.inputs({"data", "min_data", "max_data"}); }

void OneQuantizedOutput(Op& op) { op.outputs({"output", "min_output", "max_output"}); }

bool PassRange(const OpCall& call) {
  const Quantized in = Quantized::In(call, 0, static_cast<int>(call.in.size()) - 2);
  if (!in.range_is_known()) return false;
  const Quantized out = Quantized::Out(call);
  *out.min.data<float>() = in.range().min;
  *out.max.data<float>() = in.range().max;
  return true;
}

std::function<void(Op&)> MovesCodesLike(const std::string& float_op) {
  return [=](Op& op) {
    Op& base = Op::Extend(float_op).family(QuantizedAs(op.name));
    const auto with_range = [](Names names) {
      names.insert(names.end(), {"min_data", "max_data"});
      return names;
    };
    const auto outputs = [&base](const Node& node) {
      Names names = base.OutputNames(node);
      names.insert(names.end(), {"min_output", "max_output"});
      return names;
    };
    op.describe(float_op + " of quantized data. The range is handed on.")
        .params_of(base)
        .inputs(with_range(base.Info().inputs),
                [&base, with_range](const Node& node) { return with_range(base.InputNames(node)); })
        .outputs({"output", "min_output", "max_output"}, outputs)
        .set_attr<FInferShape>([&base](const Node& node, InputShapes& in) {
          Shapes shapes = (*base.attr<FInferShape>())(node, in);
          ExpectOneRange(in, in.size() - 2);
          shapes.insert(shapes.end(), 2, Shape{1});
          return shapes;
        })
        .set_attr<FInferType>([](const Node& node, const DTypes& in) {
          RequireQuantized(node, in, 0, static_cast<int>(in.size()) - 2, kCodeTypes);
          DTypes types(node.num_outputs - 2, in[0]);
          types.insert(types.end(), 2, DType::kFloat32);
          return types;
        })
        .set_attr<FCompute>([compute = *base.attr<FCompute>()](const OpCall& call) {
          PassRange(call);
          compute(call);
        })
        .set_attr<FQuantized>(QuantizedFrom::kCodes)
        .set_attr<FInferRange>(PassRange)
        .set_attr<FQuantizedInput>(OnlyFirstIsQuantized)
        .set_attr<FRangeSource>([](const Node& node) {
          return node.num_outputs == 3 ? RangeSource::kShared : RangeSource::kInputs;
        });
    Inherit<FFollowsLayout, FMixesLayouts, FOutputLayout, FInPlace, FInputUse, FResourceRequest>(
        base, op);
  };
}

}  // namespace requant
