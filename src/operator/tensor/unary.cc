// Float functions of one value, with or without a constant.

#include "operator/tensor/elementwise.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(ClipParam);
REQUANT_REGISTER_PARAMETER(FunctionParam);

Bounds ClipParam::bounds() const {
  const Bounds both{a_min.value_or(-INFINITY), a_max.value_or(INFINITY)};
  if (!(both.lower <= both.upper)) Fail("a_min is {}, above a_max, {}", both.lower, both.upper);
  return both;
}

namespace {

using kernel::Unary;

struct ScalarParam : dmlc::Parameter<ScalarParam> {
  double scalar;

  DMLC_DECLARE_PARAMETER(ScalarParam) {
    DMLC_DECLARE_FIELD(scalar).set_default(1).describe("The constant.");
  }
};
REQUANT_REGISTER_PARAMETER(ScalarParam);

struct HardSigmoidParam : dmlc::Parameter<HardSigmoidParam> {
  float alpha;
  float beta;

  DMLC_DECLARE_PARAMETER(HardSigmoidParam) {
    DMLC_DECLARE_FIELD(alpha).set_default(0.2F).describe("The slope.");
    DMLC_DECLARE_FIELD(beta).set_default(0.5F).describe("The value at 0.");
  }
};
REQUANT_REGISTER_PARAMETER(HardSigmoidParam);

std::optional<Bounds> BoundsOf(const Unary& unary) {
  if (unary.name() == "relu") return Bounds{0, INFINITY};
  if (unary.name() == "clip") return Bounds{unary.alpha(), unary.beta()};
  return std::nullopt;
}

Unary ClipFunction(const Node& node) {
  const Bounds bounds = node.param<ClipParam>().bounds();
  return Unary("clip", bounds.lower, bounds.upper);
}

void MapsFloats(Op& op) {
  op.set_attr<FInferShape>(FirstShape)
      .set_attr<FInferType>(FloatTypes)
      .set_attr<FFollowsLayout>(true)
      .set_attr<FInPlace>(FirstInput);
}

/// A function with a pole or with unbounded growth is of no use on 256 values.
enum class InInt8 { kNo, kYes };

struct Row {
  const char* op;
  Names aliases;
  const char* function;
  const char* description;
  InInt8 in_int8;
};

Op& Register(const Row& row, const FUnary::Type& unary) {
  Op& op = Op::Register(row.op).alias(row.aliases).describe(row.description).family(UnaryOp(unary));
  return row.in_int8 == InInt8::kYes ? op.family(QuantizedByTable) : op;
}

[[maybe_unused]] const bool kPlainFunctions = [] {
  for (const Row& row :
       std::initializer_list<Row>{{"abs", {}, "abs", "|x|", InInt8::kYes},
                                  {"erf", {}, "erf", "The error function.", InInt8::kYes},
                                  {"exp", {}, "exp", "e^x", InInt8::kNo},
                                  {"log", {}, "log", "The natural logarithm.", InInt8::kNo},
                                  {"negative", {}, "negative", "-x", InInt8::kYes},
                                  {"relu", {}, "relu", "max(x, 0)", InInt8::kYes},
                                  {"rsqrt", {}, "rsqrt", "1 / sqrt(x)", InInt8::kNo},
                                  {"sigmoid", {}, "sigmoid", "1 / (1 + e^-x)", InInt8::kYes},
                                  {"softsign", {}, "softsign", "x / (1 + |x|)", InInt8::kYes},
                                  {"sqrt", {}, "sqrt", "The square root.", InInt8::kNo},
                                  {"square", {}, "square", "x^2", InInt8::kYes},
                                  {"tanh", {}, "tanh", "The hyperbolic tangent.", InInt8::kYes}}) {
    Register(row, [name = row.function](const Node&) { return Unary(name); });
  }
  return true;
}();

[[maybe_unused]] const bool kScalarFunctions = [] {
  for (const Row& row : std::initializer_list<Row>{
           {"_plus_scalar", {"_PlusScalar"}, "add", "x + scalar", InInt8::kYes},
           {"_minus_scalar", {"_MinusScalar"}, "sub", "x - scalar", InInt8::kYes},
           {"_rminus_scalar", {"_RMinusScalar"}, "rsub", "scalar - x", InInt8::kYes},
           {"_mul_scalar", {"_MulScalar"}, "mul", "x * scalar", InInt8::kYes},
           {"_div_scalar", {"_DivScalar"}, "div", "x / scalar", InInt8::kYes},
           {"_rdiv_scalar", {"_RDivScalar"}, "rdiv", "scalar / x", InInt8::kNo},
           {"_power_scalar", {"_PowerScalar"}, "power", "x^scalar", InInt8::kNo},
           {"_rpower_scalar", {"_RPowerScalar"}, "rpower", "scalar^x", InInt8::kNo},
           {"_maximum_scalar", {"_MaximumScalar"}, "maximum", "max(x, scalar)", InInt8::kYes},
           {"_minimum_scalar", {"_MinimumScalar"}, "minimum", "min(x, scalar)", InInt8::kYes}}) {
    Register(row,
             [name = row.function](const Node& node) {
               return Unary(name, static_cast<float>(node.param<ScalarParam>().scalar));
             })
        .params<ScalarParam>()
        .ignore_attrs({"is_int"});
  }
  return true;
}();

void ApplyFunction(const kernel::Function& function, const OpCall& call) {
  const float* in = call.in[0].data<float>();
  auto* out = call.out[0].data<float>();
  ParallelFor(call.in[0].size(), GrainFor(2), [&](int64_t begin, int64_t end, int) {
    function.Apply(in + begin, end - begin, out + begin);
  });
}

/// Reads the function's text once.
class PreparedFunction final : public PreparedOp {
 public:
  explicit PreparedFunction(const Node& node) : function_(FunctionOf(node)) {}
  bool Absorbs(int /*input*/) const override { return false; }
  Step Bind(const OpCall& /*call*/) const override {
    return {[this](const OpCall& call) { ApplyFunction(function_, call); }, 0, "", 0};
  }

 private:
  kernel::Function function_;
};

}  // namespace

std::function<void(Op&)> UnaryOp(const FUnary::Type& unary) {
  return [=](Op& op) {
    op.family(MapsFloats)
        .set_attr<FUnary>(unary)
        .set_attr<FCompute>(
            [=](const OpCall& call) { unary(call.node).value().Apply(call.in[0], call.out[0]); })
        .set_attr<FClamp>([=](const Node& node) {
          const std::optional<Unary> function = unary(node);
          return function ? BoundsOf(*function) : std::nullopt;
        });
  };
}

Node UnaryTwin(const Node& node, const Unary& unary) {
  if (unary.name() == "relu") {
    return Node::Call("_contrib_quantized_act", node.name, {{"act_type", "relu"}});
  }
  // A range is sure to hold zero, but not a bound that lies beyond all of the data.
  if (unary.name() == "clip" && unary.alpha() <= 0 && unary.beta() >= 0) {
    return Node::Call("_requant_quantized_clip", node.name,
                      {{"a_min", FieldText(unary.alpha())}, {"a_max", FieldText(unary.beta())}});
  }
  if ((unary.name() == "add" || unary.name() == "sub") && std::isfinite(unary.alpha())) {
    const float scalar = unary.name() == "add" ? unary.alpha() : -unary.alpha();
    return Node::Call("_requant_quantized_add_scalar", node.name, {{"scalar", FieldText(scalar)}});
  }
  return Node::Call("_requant_quantized_table", node.name,
                    {{"function", kernel::Function(unary).ToString()}});
}

void QuantizedByTable(Op& op) {
  op.set_attr<FQuantizable>(QuantizeType::kSupport).set_attr<FQuantizedOp>([](const Node& node) {
    return UnaryTwin(node, UnaryOf(node).value());
  });
}

REQUANT_REGISTER_OP(clip)
    .describe("min(max(x, a_min), a_max)")
    .params<ClipParam>()
    .family(UnaryOp(ClipFunction))
    .family(QuantizedByTable);

REQUANT_REGISTER_OP(hard_sigmoid)
    .describe("alpha * x + beta, clipped to [0, 1].")
    .params<HardSigmoidParam>()
    .family(UnaryOp([](const Node& node) {
      const auto& param = node.param<HardSigmoidParam>();
      return Unary("hard_sigmoid", param.alpha, param.beta);
    }))
    .family(QuantizedByTable);

REQUANT_REGISTER_OP(_requant_function)
    .describe("A function of one value that a graph spelled out in pieces, such as hard-swish.")
    .params<FunctionParam>()
    .family(MapsFloats)
    .set_attr<FCompute>([](const OpCall& call) { ApplyFunction(FunctionOf(call.node), call); })
    .set_attr<FPrepare>([](const Node& node, const std::vector<Tensor>&) {
      return std::make_unique<PreparedFunction>(node);
    })
    .family(QuantizedAs("_requant_quantized_table"));

}  // namespace requant
