// Functions of one quantized value: by a clamp of the codes, or by a table.

#include "kernel/elementwise/bytes.h"
#include "operator/elementwise/elementwise.h"
#include "operator/quantization/output_param.h"

namespace requant {
namespace {

struct QuantizedActParam : dmlc::Parameter<QuantizedActParam> {
  int act_type;

  DMLC_DECLARE_PARAMETER(QuantizedActParam) {
    DMLC_DECLARE_FIELD(act_type).add_enum("relu", 0).describe("The function.");
  }
};
REQUANT_REGISTER_PARAMETER(QuantizedActParam);

void MapsCodes(Op& op) {
  op.family(OneQuantizedInput)
      .family(OneQuantizedOutput)
      .set_attr<FInferShape>([](const Node&, InputShapes& in) {
        ExpectOneRange(in, 1);
        return WithRange(in.symbolic(0));
      })
      .set_attr<FFollowsLayout>(true)
      .set_attr<FInPlace>(FirstInput);
}

void Clamp(const OpCall& call) {
  PassRange(call);
  const Bounds bounds = ClampOf(call.node).value();
  const Encoding encoding = Quantized::In(call, 0, 1).encoding();
  // Without a lower bound, the code -128 stays what it is.
  const int32_t lowest = bounds.lower == -INFINITY ? EncodingOf(1, 0, call.in[0].dtype()).lowest
                                                   : QuantizeValue(bounds.lower, encoding);
  kernel::Clamp(call.in[0], lowest, QuantizeValue(bounds.upper, encoding), call.out[0]);
}

std::vector<Node> FloatClamp(const Node& node) {
  const Bounds bounds = ClampOf(node).value();
  if (bounds.lower == 0 && bounds.upper == INFINITY) return {Node::Call("relu", node.name, {})};
  return {Node::Call("clip", node.name,
                     {{"a_min", FieldText(bounds.lower)}, {"a_max", FieldText(bounds.upper)}})};
}

void ClampsCodes(Op& op) {
  op.family(MapsCodes)
      .set_attr<FInferType>([](const Node& node, const DTypes& in) {
        RequireQuantized(node, in, 0, 1, kCodeTypes);
        return WithRange(in[0]);
      })
      .set_attr<FQuantized>(QuantizedFrom::kCodes)
      .set_attr<FInferRange>(PassRange)
      .set_attr<FCompute>(Clamp)
      .set_attr<FFloatOp>(FloatClamp)
      .set_attr<FRangeSource>(Constantly(RangeSource::kShared));
}

/// The function's value for each byte.
using Values = std::array<float, 256>;

Values ValuesOf(const kernel::Function& function, const OpCall& call) {
  const Quantized in = Quantized::In(call, 0, 1);
  const Encoding encoding = in.encoding();
  Values values;
  for (int byte = 0; byte < 256; ++byte) {
    values[byte] = DequantizeValue(
        in.data.dtype() == DType::kInt8 && byte > 127 ? byte - 256 : byte, encoding);
  }
  function.Apply(values.data(), values.size(), values.data());
  return values;
}

/// Without a calibrated range, the result's is what the function makes of the input's.
Range RangeOf(const Node& node, Values values) {
  return CalibratedRange(node).value_or(
      kernel::Extremes(Tensor::View(values.data(), DType::kFloat32, {256})));
}

bool TableRange(const OpCall& call) {
  if (WriteCalibratedRange(call)) return true;
  if (!Quantized::In(call, 0, 1).range_is_known()) return false;
  Quantized::Out(call).SetRange(RangeOf(call.node, ValuesOf(FunctionOf(call.node), call)));
  return true;
}

struct Table {
  Table(const kernel::Function& function, const OpCall& call) {
    const Values values = ValuesOf(function, call);
    range = RangeOf(call.node, values);
    const Encoding encoding = EncodingOf(range, call.out[0].dtype());
    std::transform(values.begin(), values.end(), codes.begin(), [&](float value) {
      return static_cast<uint8_t>(QuantizeValue(value, encoding));
    });
  }

  void Apply(const OpCall& call) const {
    Quantized::Out(call).SetRange(range);
    kernel::LookUp(call.in[0], codes, call.out[0]);
  }

  Range range;
  kernel::ByteTable codes{};
};

class PreparedTable final : public PreparedOp {
 public:
  explicit PreparedTable(const Node& node) : function_(FunctionOf(node)) {}
  bool Absorbs(int /*input*/) const override { return false; }

  Step Bind(const OpCall& call) const override {
    if (!Quantized::In(call, 0, 1).range_is_known()) {
      return {[this](const OpCall& now) { Table(function_, now).Apply(now); }, 0, "", 0};
    }
    return {[table = Table(function_, call)](const OpCall& now) { table.Apply(now); }, 0, "", 0};
  }

 private:
  kernel::Function function_;
};

}  // namespace

REQUANT_REGISTER_OP(_contrib_quantized_act)
    .describe("Raises codes to the zero point. The type and the range are handed on.")
    .params<QuantizedActParam>()
    .family(ClampsCodes)
    .set_attr<FElementFunction>(Constantly(ElementFunction{"relu"}));

REQUANT_REGISTER_OP(_requant_quantized_clip)
    .describe("Clamps codes to those of a_min and a_max. The type and the range are handed on.")
    .params<ClipParam>()
    .family(ClampsCodes)
    .set_attr<FElementFunction>([](const Node& node) {
      const Bounds bounds = node.param<ClipParam>().bounds();
      return ElementFunction{"clip", 1, bounds.lower, bounds.upper};
    });

REQUANT_REGISTER_OP(_requant_quantized_table)
    .describe("Any function of one 8-bit value, by a table of 256 codes.")
    .params<FunctionParam, OutputParam>()
    .family(MapsCodes)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireQuantized(node, in, 0, 1, kByteTypes);
      return WithRange(OutputAttrsOf(node).Type());
    })
    .set_attr<FQuantized>(QuantizedFrom::kCodes)
    .set_attr<FInferRange>(TableRange)
    .set_attr<FCompute>([](const OpCall& call) { Table(FunctionOf(call.node), call).Apply(call); })
    .set_attr<FPrepare>([](const Node& node, const std::vector<Tensor>&) {
      return std::make_unique<PreparedTable>(node);
    })
    .set_attr<FRangeSource>(Constantly(RangeSource::kCalibration));

}  // namespace requant
