// Functions of one value.

#include "operator/elementwise/elementwise.h"
#include "operator/float64.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(ClipParam);
REQUANT_REGISTER_PARAMETER(FunctionParam);
REQUANT_REGISTER_PARAMETER(ScalarParam);

Bounds ClipParam::bounds() const {
  const Bounds both{a_min.value_or(-INFINITY), a_max.value_or(INFINITY)};
  if (!(both.lower <= both.upper)) Fail("a_min is {}, above a_max, {}", both.lower, both.upper);
  return both;
}

namespace {

using kernel::Unary;

struct AroundParam : dmlc::Parameter<AroundParam> {
  int decimals;

  DMLC_DECLARE_PARAMETER(AroundParam) {
    DMLC_DECLARE_FIELD(decimals).set_default(0).set_range(-30, 30).describe("The places to keep.");
    DMLC_DECLARE_ALIAS(decimals, decimal);  // As MXNet 2.0 writes it.
  }
};
REQUANT_REGISTER_PARAMETER(AroundParam);

struct HardSigmoidParam : dmlc::Parameter<HardSigmoidParam> {
  float alpha;
  float beta;

  DMLC_DECLARE_PARAMETER(HardSigmoidParam) {
    DMLC_DECLARE_FIELD(alpha).set_default(0.2F).describe("The slope.");
    DMLC_DECLARE_FIELD(beta).set_default(0.5F).describe("The value at 0.");
  }
};
REQUANT_REGISTER_PARAMETER(HardSigmoidParam);

Unary ClipFunction(const Node& node) {
  const Bounds bounds = node.param<ClipParam>().bounds();
  return Unary("clip", bounds.lower, bounds.upper);
}

void MapsFloats(Op& op) {
  op.set_attr<FInferShape>(FirstShape)
      .family(OfKind(OpKind::kElementwise))
      .set_attr<FInferType>(FloatTypes)
      .set_attr<FFollowsLayout>(true)
      .set_attr<FInPlace>(FirstInput);
}

/// A function with a pole, a jump or unbounded growth is of no use on 256 values.
enum class InInt8 { kNo, kYes };

struct UnaryRow {
  Names names;  ///< The first is also the function's.
  const char* description;
  InInt8 in_int8 = InInt8::kNo;
};

[[maybe_unused]] const bool kPlainFunctions = [] {
  for (const UnaryRow& row : std::initializer_list<UnaryRow>{
           {{"abs", "_npi_abs", "_npi_absolute"}, "|x|", InInt8::kYes},
           {{"erf", "_npx_erf"}, "The error function.", InInt8::kYes},
           {{"negative", "_npi_negative"}, "-x", InInt8::kYes},
           {{"relu", "_npx_relu"}, "max(x, 0)", InInt8::kYes},
           {{"sigmoid", "_npx_sigmoid"}, "1 / (1 + e^-x)", InInt8::kYes},
           {{"log_sigmoid", "_npx_log_sigmoid"}, "ln(sigmoid(x))", InInt8::kYes},
           {{"mish", "_npx_mish"}, "x * tanh(ln(1 + e^x))", InInt8::kYes},
           {{"softsign"}, "x / (1 + |x|)", InInt8::kYes},
           {{"square", "_npi_square"}, "x^2", InInt8::kYes},
           {{"tanh", "_npi_tanh"}, "The hyperbolic tangent.", InInt8::kYes},
           {{"exp", "_npi_exp"}, "e^x"},
           {{"expm1", "_npi_expm1"}, "e^x - 1"},
           {{"log", "_npi_log"}, "The natural logarithm."},
           {{"log1p", "_npi_log1p"}, "ln(1 + x)"},
           {{"log2", "_npi_log2"}, "The logarithm to base 2."},
           {{"log10", "_npi_log10"}, "The logarithm to base 10."},
           {{"sqrt", "_npi_sqrt"}, "The square root."},
           {{"rsqrt", "_npx_rsqrt"}, "1 / sqrt(x)"},
           {{"cbrt", "_npi_cbrt"}, "The cube root."},
           {{"rcbrt", "_npx_rcbrt"}, "1 / cbrt(x)"},
           {{"reciprocal", "_npi_reciprocal"}, "1 / x"},
           {{"sign", "_npi_sign"}, "-1, 0 or 1."},
           {{"floor", "_npi_floor"}, "Rounds down."},
           {{"ceil", "_npi_ceil"}, "Rounds up."},
           {{"trunc", "fix", "_npi_trunc", "_npi_fix"}, "Rounds towards 0."},
           {{"round"}, "Rounds to nearest, ties away from 0."},
           {{"rint", "_npi_rint"}, "Rounds to nearest, ties down."},
           {{"sin", "_npi_sin"}, "The sine."},
           {{"cos", "_npi_cos"}, "The cosine."},
           {{"tan", "_npi_tan"}, "The tangent."},
           {{"sinh", "_npi_sinh"}, "The hyperbolic sine."},
           {{"cosh", "_npi_cosh"}, "The hyperbolic cosine."},
           {{"arcsin", "_npi_arcsin"}, "The inverse of sin."},
           {{"arccos", "_npi_arccos"}, "The inverse of cos."},
           {{"arctan", "_npi_arctan"}, "The inverse of tan."},
           {{"arcsinh", "_npi_arcsinh"}, "The inverse of sinh."},
           {{"arccosh", "_npi_arccosh"}, "The inverse of cosh."},
           {{"arctanh", "_npi_arctanh"}, "The inverse of tanh."},
           {{"degrees", "_npi_degrees"}, "From radians to degrees."},
           {{"radians", "_npi_radians"}, "From degrees to radians."},
       }) {
    Op& op = RegisterAs(row.names)
                 .describe(row.description)
                 .family(UnaryOp([unary = Unary(row.names[0])](const Node&) { return unary; }));
    if (kernel::FindIntegerLoop(row.names[0]) != nullptr) op.set_attr<FInferType>(SameTypes);
    if (row.in_int8 == InInt8::kYes) op.family(QuantizedByTable);
  }
  return true;
}();

[[maybe_unused]] const bool kTests = [] {
  for (const auto& [function, description] :
       {std::pair{"logical_not", "x == 0"},
        {"isnan", "Whether x is NaN"},
        {"isinf", "Whether x is infinite"},
        {"isposinf", "x == inf"},
        {"isneginf", "x == -inf"},
        {"isfinite", "Whether x is neither infinite nor NaN"}}) {
    Op::Register(Format("_npi_{}", function))
        .describe(Format("{}, as bool.", description))
        .family(MapsFloats)
        .set_attr<FInferType>([](const Node&, const DTypes&) { return DTypes{DType::kBool}; })
        .set_attr<FCompute>([unary = Unary(function)](const OpCall& call) {
          unary.Apply(call.in[0], call.out[0]);
        });
  }
  return true;
}();

void Clip(const OpCall& call) {
  static const kernel::Binary kMaximum("maximum");
  static const kernel::Binary kMinimum("minimum");
  const Unary clip = ClipFunction(call.node);
  if (IsFloating(call.in[0].dtype())) return clip.Apply(call.in[0], call.out[0]);
  kMaximum.Apply(call.in[0], ScalarTensor(clip.alpha(), false).View(), call.out[0]);
  if (clip.beta() == INFINITY) return;
  kMinimum.Apply(call.out[0], ScalarTensor(clip.beta(), false).View(), call.out[0]);
}

void Invert(const OpCall& call) {
  const Tensor& in = call.in[0];
  if (in.dtype() == DType::kBool) return Unary("logical_not").Apply(in, call.out[0]);
  kernel::ApplyToIntegers(kernel::FindIntegerLoop("bitwise_not"), in, in, call.out[0]);
}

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

std::function<void(Op&)> UnaryOp(const UnaryRule& unary) {
  return [=](Op& op) {
    op.family(MapsFloats)
        .set_attr<FInferType>(AnyFloatTypes)
        .set_attr<FCompute>(
            [=](const OpCall& call) { unary(call.node).value().Apply(call.in[0], call.out[0]); })
        .set_attr<FElementFunction>([=](const Node& node) -> std::optional<ElementFunction> {
          const std::optional<Unary> function = unary(node);
          if (!function) return std::nullopt;
          return ElementFunction{function->name(), 1, function->alpha(), function->beta()};
        });
  };
}

Node QuantizedUnary(const Node& node, const Unary& unary) {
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
    return QuantizedUnary(node, UnaryOf(node).value());
  });
}

REQUANT_REGISTER_OP(clip)
    .describe("min(max(x, a_min), a_max)")
    .alias({"_npi_clip"})
    .params<ClipParam>()
    .family(UnaryOp(ClipFunction))
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>(Clip)
    .family(QuantizedByTable);

REQUANT_REGISTER_OP(logical_not)
    .describe("1 where x is 0, and 0 elsewhere.")
    .family(UnaryOp([](const Node&) { return Unary("logical_not"); }))
    .set_attr<FInferType>(SameTypes);

REQUANT_REGISTER_OP(_npi_bitwise_not)
    .describe("Inverts each bit.")
    .family(MapsFloats)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireIntegers(node, in);
      return in;
    })
    .set_attr<FCompute>(Invert);

REQUANT_REGISTER_OP(_npi_around)
    .describe("Rounds to nearest, ties to even.")
    .params<AroundParam>()
    .family(UnaryOp([](const Node& node) {
      return Unary("around", static_cast<float>(std::pow(10, node.param<AroundParam>().decimals)));
    }))
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      return node.param<AroundParam>().decimals < 0 ? AnyFloatTypes(node, in) : in;
    });

REQUANT_REGISTER_OP(smooth_l1)
    .describe("(scalar * x)^2 / 2 where |x| < 1 / scalar^2, and |x| - 0.5 / scalar^2 elsewhere.")
    .alias({"_npx_smooth_l1"})
    .params<ScalarParam>()
    .family(UnaryOp([](const Node& node) {
      return Unary("smooth_l1", static_cast<float>(node.param<ScalarParam>().scalar));
    }));

REQUANT_REGISTER_OP(LogisticRegressionOutput)
    .describe("At inference, the sigmoid.")
    .training_inputs({"label"})
    .family(UnaryOp([](const Node&) { return Unary("sigmoid"); }));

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
