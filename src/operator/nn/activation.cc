// Activation and LeakyReLU.

#include "operator/elementwise/elementwise.h"
#include "operator/quantization/by_channel.h"

namespace requant {
namespace {

using kernel::Unary;

struct ActivationParam : dmlc::Parameter<ActivationParam> {
  static constexpr std::array kFunctions = {"relu",     "sigmoid",     "tanh", "softrelu",
                                            "softsign", "log_sigmoid", "mish"};
  int act_type;

  DMLC_DECLARE_PARAMETER(ActivationParam) {
    auto& field = DMLC_DECLARE_FIELD(act_type).describe("The function.");
    for (size_t i = 0; i < kFunctions.size(); ++i) {
      field.add_enum(kFunctions[i], static_cast<int>(i));
    }
  }
};
REQUANT_REGISTER_PARAMETER(ActivationParam);

struct LeakyReluParam : dmlc::Parameter<LeakyReluParam> {
  enum Kind { kLeaky, kElu, kSelu, kGelu, kGeluErf, kGeluTanh, kRrelu, kPrelu };
  int act_type;
  float slope;
  float lower_bound;
  float upper_bound;

  DMLC_DECLARE_PARAMETER(LeakyReluParam) {
    DMLC_DECLARE_FIELD(act_type)
        .add_enum("leaky", kLeaky)
        .add_enum("elu", kElu)
        .add_enum("selu", kSelu)
        .add_enum("gelu", kGelu)
        .add_enum("gelu_erf", kGeluErf)
        .add_enum("gelu_tanh", kGeluTanh)
        .add_enum("rrelu", kRrelu)
        .add_enum("prelu", kPrelu)
        .set_default(kLeaky)
        .describe("The function.");
    DMLC_DECLARE_FIELD(slope).set_default(0.25F).describe("For leaky and elu.");
    DMLC_DECLARE_FIELD(lower_bound)
        .set_default(0.125F)
        .describe("rrelu's slope is the mean of this");
    DMLC_DECLARE_FIELD(upper_bound).set_default(0.334F).describe("and this.");
  }
};
REQUANT_REGISTER_PARAMETER(LeakyReluParam);

/// Nothing for PReLU, whose slopes are an input.
std::optional<Unary> LeakyFunction(const Node& node) {
  const auto& param = node.param<LeakyReluParam>();
  switch (param.act_type) {
    case LeakyReluParam::kLeaky:
      return param.slope == 0 ? Unary("relu") : Unary("leaky", param.slope);
    case LeakyReluParam::kRrelu:
      return Unary("leaky", (param.lower_bound + param.upper_bound) / 2);
    case LeakyReluParam::kElu:
      return Unary("elu", param.slope);
    case LeakyReluParam::kSelu:
      return Unary("selu");
    case LeakyReluParam::kGelu:
    case LeakyReluParam::kGeluErf:
      return Unary("gelu");
    case LeakyReluParam::kGeluTanh:
      return Unary("gelu_tanh");
    default:
      return std::nullopt;
  }
}

/// A list of slopes is for the channels. Any other shape broadcasts.
Shape SlopeShape(const Shape& data, const Shape& gamma) {
  return gamma.rank() == 1 && gamma[0] != 1 && data.rank() > 1 ? ChannelShape(data, 1) : gamma;
}

void ExpectSlopes(InputShapes& in) {
  const Shape& data = in.symbolic(0);
  if (!in.known(1) || (in[1].rank() == 1 && in[1][0] != 1) || !BroadcastsTo(in[1], data)) {
    in.Expect(1, {data.rank() > 1 ? data[1] : CountElements(data)});
  }
}

Tensor Slopes(const OpCall& call) {
  const Tensor& gamma = call.in[1];
  return Tensor::View(gamma.raw(), gamma.dtype(), SlopeShape(call.in[0].shape(), gamma.shape()),
                      gamma.layout());
}

void LeakyRelu(const OpCall& call) {
  static const kernel::Binary kLeaky("leaky");
  const std::optional<Unary> function = LeakyFunction(call.node);
  function ? function->Apply(call.in[0], call.out[0])
           : kLeaky.Apply(call.in[0], Slopes(call), call.out[0]);
}

void QuantizedPrelu(const OpCall& call) {
  const Quantized in = Quantized::In(call, 0, 2);
  ScratchPieces scratch(call.scratch);
  WriteCalibratedOrMeasured(call, scratch, [&](const Tensor& out, const Encoding& encoding) {
    ScratchPieces room = scratch;
    const kernel::Term positive = in.InStepsOf(encoding.scale, room);
    kernel::Combine(kernel::Formula::kLeaky, positive,
                    {{}, 0, Times(positive.factors, Slopes(call), room)}, out, encoding);
  });
}

}  // namespace

REQUANT_REGISTER_OP(Activation)
    .describe(
        "Applies relu, sigmoid, tanh, softrelu, softsign, log_sigmoid or mish to each element.")
    .params<ActivationParam>()
    .family(UnaryOp([](const Node& node) {
      return Unary(ActivationParam::kFunctions.at(node.param<ActivationParam>().act_type));
    }))
    .family(QuantizedByTable);

REQUANT_REGISTER_OP(LeakyReLU)
    .describe(
        "Applies leaky, elu, selu, gelu, gelu_tanh, rrelu or prelu to each element. prelu takes "
        "its slopes as `gamma`.")
    .params<LeakyReluParam>()
    .inputs({"data", "gamma"},
            [](const Node& node) {
              return LeakyFunction(node) ? Names{"data"} : Names{"data", "gamma"};
            })
    .family(UnaryOp(LeakyFunction))
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      if (in.size() > 1) ExpectSlopes(in);
      return Shapes{in.symbolic(0)};
    })
    .set_attr<FCompute>(LeakyRelu)
    .set_attr<FQuantizable>(QuantizeType::kSupport)
    .set_attr<FQuantizedOp>([](const Node& node) {
      const std::optional<Unary> function = LeakyFunction(node);
      return function ? QuantizedUnary(node, *function)
                      : Node::Call("_requant_quantized_prelu", node.name, {});
    });

REQUANT_REGISTER_OP(_requant_quantized_prelu)
    .describe("PReLU of 8-bit or int32 codes with float slopes, rounded to 8 bits.")
    .inputs({"data", "gamma", "min_data", "max_data"})
    .family(ScalesByChannel)
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      ExpectSlopes(in);
      ExpectRanges(in, 2, in.symbolic(0));
      return WithRange(in.symbolic(0));
    })
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return ByChannelBytes(call, Slopes(call).shape());
    })
    .set_attr<FCompute>(QuantizedPrelu)
    .set_attr<FFloatOp>([](const Node& node) {
      return std::vector{Node::Call("LeakyReLU", node.name, {{"act_type", "prelu"}})};
    });

}  // namespace requant
