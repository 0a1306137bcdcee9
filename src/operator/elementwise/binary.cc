// Functions of two or more tensors, or of a tensor and a constant.

#include <algorithm>

#include "operator/elementwise/elementwise.h"

namespace requant {
namespace {

struct AddNParam : dmlc::Parameter<AddNParam> {
  int num_args;

  DMLC_DECLARE_PARAMETER(AddNParam) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of inputs.");
  }
};
REQUANT_REGISTER_PARAMETER(AddNParam);

Shapes EqualShapes(const Node& /*node*/, InputShapes& in) {
  if (!in.known(0) && in.size() > 1) in.Expect(0, in.symbolic(1));
  for (int input = 1; input < in.size(); ++input) {
    in.Expect(input, in.symbolic(0));
    in.Expect(0, in.symbolic(input));
  }
  return {in.symbolic(0)};
}

Shapes BroadcastShape(const Node& /*node*/, InputShapes& in) {
  return {BroadcastShapes(in.symbolic(0), in.symbolic(1))};
}

/// What a function gives in NumPy mode. MXNet's older operators give their inputs' one type.
enum class Gives {
  kCommonType,
  kFloat,
  kBool,
  kInteger,  ///< The common type, and floats are refused.
};

struct BinaryRow {
  const char* function;
  const char* formula;  ///< With {} for each operand.
  Gives gives;
  /// The operators, each a name and its aliases: for equal shapes, with broadcasting, with a scalar
  /// second and with a scalar first.
  std::array<Names, 4> older;
  /// NumPy mode has _npi_NAME, _npi_NAME_scalar and, if the order matters, _npi_rNAME_scalar.
  const char* numpy_name;
  bool reversible = false;
};

DTypes ResultType(Gives gives, const Node& node, const DTypes& in, DType common) {
  if (gives == Gives::kInteger) {
    RequireIntegers(node, in);
    if (IsFloating(common)) Fail("the scalar must be an integer");
  }
  if (gives == Gives::kBool) return {DType::kBool};
  return {gives == Gives::kFloat && !IsFloating(common) ? DType::kFloat32 : common};
}

using Forward = std::function<void(const Tensor& a, const Tensor& b, const Tensor& out)>;

Forward ForwardOf(const BinaryRow& row) {
  if (row.gives == Gives::kInteger) {
    return [loop = kernel::FindIntegerLoop(row.function)](const auto&... tensors) {
      kernel::ApplyToIntegers(loop, tensors...);
    };
  }
  return [binary = kernel::Binary(row.function)](const Tensor& a, const Tensor& b,
                                                 const Tensor& out) { binary.Apply(a, b, out); };
}

Op& RegisterBinary(const BinaryRow& row, const Names& names, const char* remark) {
  const std::string function = row.function;
  Op& op = RegisterAs(names)
               .describe(Format(row.formula, "lhs", "rhs") + remark)
               .inputs({"lhs", "rhs"})
               .set_attr<FInferShape>(BroadcastShape)
               .set_attr<FInferType>(SameTypes)
               .set_attr<FCompute>([forward = ForwardOf(row)](const OpCall& call) {
                 forward(call.in[0], call.in[1], call.out[0]);
               })
               .set_attr<FElementFunction>(Constantly(ElementFunction{function, 2}))
               .family(OfKind(OpKind::kElementwise))
               .set_attr<FFollowsLayout>(true)
               .set_attr<FMixesLayouts>(true)
               .set_attr<FInPlace>(FirstInput);
  if (function != "add" && function != "mul") return op;
  // These operators let any attribute pass, which their quantized forms do not.
  return op.set_attr<FQuantizable>(QuantizeType::kSupport)
      .set_attr<FQuantizedOp>(
          [quantized_op = "_contrib_quantized_elemwise_" + function](const Node& node) {
            return Node::Call(quantized_op, node.name, {});
          });
}

void RegisterWithScalar(const BinaryRow& row, const Names& names, bool reversed, Gives gives) {
  const std::string function = (reversed ? "r" : "") + std::string(row.function);
  Op& op = RegisterAs(names).params<ScalarParam>().describe(
      reversed ? Format(row.formula, "scalar", "x") : Format(row.formula, "x", "scalar"));
  if (gives == Gives::kCommonType || gives == Gives::kFloat) {
    op.family(UnaryOp([=](const Node& node) {
      return kernel::Unary(function, static_cast<float>(node.param<ScalarParam>().scalar));
    }));
  }
  // The others have a pole, a jump or unbounded growth, and are of no use on 256 values.
  for (const char* tame : {"add", "sub", "rsub", "mul", "div", "maximum", "minimum"}) {
    if (function == tame) op.family(QuantizedByTable);
  }
  op.set_attr<FFamily>(WithScalar{row.function, reversed})
      .set_attr<FInferShape>(FirstShape)
      .family(OfKind(OpKind::kElementwise))
      .set_attr<FInferType>([=](const Node& node, const DTypes& in) {
        return ResultType(gives, node, in, TypeWithScalar(node, in[0]));
      })
      .set_attr<FCompute>([=, forward = ForwardOf(row)](const OpCall& call) {
        const Tensor& data = call.in[0];
        double exact = call.node.param<ScalarParam>().scalar;
        const DType dtype = TypeWithScalar(call.node, data.dtype());
        ScalarTensor rounded(exact, gives == Gives::kFloat || IsFloating(dtype));
        const Tensor scalar =
            dtype == DType::kFloat64 ? Tensor::View(&exact, dtype, {}) : rounded.View();
        reversed ? forward(scalar, data, call.out[0]) : forward(data, scalar, call.out[0]);
      })
      .set_attr<FFollowsLayout>(true)
      .set_attr<FMixesLayouts>(true)
      .set_attr<FInPlace>(FirstInput);
}

void Register(const BinaryRow& row) {
  const auto& [elementwise, broadcasting, scalar_second, scalar_first] = row.older;
  if (!elementwise.empty()) {
    RegisterBinary(row, elementwise, ", for equal shapes.").set_attr<FInferShape>(EqualShapes);
  }
  if (!broadcasting.empty()) RegisterBinary(row, broadcasting, ", with broadcasting.");
  if (!scalar_second.empty()) RegisterWithScalar(row, scalar_second, false, Gives::kCommonType);
  if (!scalar_first.empty()) RegisterWithScalar(row, scalar_first, true, Gives::kCommonType);

  RegisterBinary(row, {Format("_npi_{}", row.numpy_name)}, ", with NumPy's broadcasting and types.")
      .set_attr<FInferType>([gives = row.gives](const Node& node, const DTypes& in) {
        return ResultType(gives, node, in, CommonType(in[0], in[1]));
      });
  for (const bool reversed : {false, true}) {
    if (reversed && !row.reversible) continue;
    const std::string name = Format("_npi_{}{}_scalar", reversed ? "r" : "", row.numpy_name);
    const Names& older = reversed ? scalar_first : scalar_second;
    if (row.gives == Gives::kCommonType && !older.empty()) {
      Op::Extend(older[0]).alias({name});
    } else {
      RegisterWithScalar(row, {name}, reversed, row.gives);
    }
  }
}

/// The older names of a function, where they follow the usual pattern.
std::array<Names, 4> Usual(const std::string& name, const std::string& camel,
                           bool reversible = false) {
  std::string joined = camel;
  joined.erase(std::remove(joined.begin(), joined.end(), '_'), joined.end());
  return {Names{"_" + name, "_" + camel},
          {"broadcast_" + name},
          {"_" + name + "_scalar", "_" + joined + "Scalar"},
          reversible ? Names{"_r" + name + "_scalar", "_R" + joined + "Scalar"} : Names{}};
}

[[maybe_unused]] const bool kBinaryFunctions = [] {
  constexpr bool kReversible = true;
  for (const BinaryRow& row : std::initializer_list<BinaryRow>{
           {"add",
            "{} + {}",
            Gives::kCommonType,
            {{{"elemwise_add", "_plus", "_Plus", "_add"},
              {"broadcast_add", "broadcast_plus"},
              {"_plus_scalar", "_PlusScalar"}}},
            "add"},
           {"sub",
            "{} - {}",
            Gives::kCommonType,
            {{{"elemwise_sub", "_minus", "_Minus", "_sub"},
              {"broadcast_sub", "broadcast_minus"},
              {"_minus_scalar", "_MinusScalar"},
              {"_rminus_scalar", "_RMinusScalar"}}},
            "subtract",
            kReversible},
           {"mul",
            "{} * {}",
            Gives::kCommonType,
            {{{"elemwise_mul", "_mul", "_Mul"}, {"broadcast_mul"}, {"_mul_scalar", "_MulScalar"}}},
            "multiply"},
           {"div",
            "{} / {}",
            Gives::kFloat,
            {{{"elemwise_div", "_div", "_Div"},
              {"broadcast_div"},
              {"_div_scalar", "_DivScalar"},
              {"_rdiv_scalar", "_RDivScalar"}}},
            "true_divide",
            kReversible},
           {"maximum", "max({}, {})", Gives::kCommonType, Usual("maximum", "Maximum"), "maximum"},
           {"minimum", "min({}, {})", Gives::kCommonType, Usual("minimum", "Minimum"), "minimum"},
           {"power", "{}^{}", Gives::kCommonType, Usual("power", "Power", kReversible), "power",
            kReversible},
           {"mod", "{} % {}, with the divisor's sign", Gives::kCommonType,
            Usual("mod", "Mod", kReversible), "mod", kReversible},
           {"fmod",
            "{} % {}, with the dividend's sign",
            Gives::kCommonType,
            {},
            "fmod",
            kReversible},
           {"floor_divide", "floor({} / {})", Gives::kCommonType, {}, "floor_divide", kReversible},
           {"hypot", "sqrt({}^2 + {}^2)", Gives::kCommonType, Usual("hypot", "Hypot"), "hypot"},
           {"arctan2", "atan2({}, {})", Gives::kFloat, {}, "arctan2", kReversible},
           {"copysign", "|{}| with the sign of {}", Gives::kFloat, {}, "copysign", kReversible},
           {"equal", "{} == {}", Gives::kBool, Usual("equal", "Equal"), "equal"},
           {"not_equal", "{} != {}", Gives::kBool, Usual("not_equal", "Not_Equal"), "not_equal"},
           {"greater", "{} > {}", Gives::kBool, Usual("greater", "Greater"), "greater"},
           {"greater_equal", "{} >= {}", Gives::kBool, Usual("greater_equal", "Greater_Equal"),
            "greater_equal"},
           {"less", "{} < {}", Gives::kBool, Usual("lesser", "Lesser"), "less"},
           {"less_equal", "{} <= {}", Gives::kBool, Usual("lesser_equal", "Lesser_Equal"),
            "less_equal"},
           {"and", "{} and {}", Gives::kBool, Usual("logical_and", "Logical_And"), "logical_and"},
           {"or", "{} or {}", Gives::kBool, Usual("logical_or", "Logical_Or"), "logical_or"},
           {"xor", "{} xor {}", Gives::kBool, Usual("logical_xor", "Logical_Xor"), "logical_xor"},
           {"bitwise_and", "{} & {}", Gives::kInteger, {}, "bitwise_and"},
           {"bitwise_or", "{} | {}", Gives::kInteger, {}, "bitwise_or"},
           {"bitwise_xor", "{} xor {}, bit by bit", Gives::kInteger, {}, "bitwise_xor"},
           {"shift_left", "{} << {}", Gives::kInteger, {}, "bitwise_left_shift", kReversible},
           {"shift_right", "{} >> {}", Gives::kInteger, {}, "bitwise_right_shift", kReversible}}) {
    Register(row);
  }
  return true;
}();

void AddN(const OpCall& call) {
  static const kernel::Binary kAdd("add");
  Copy(call.in[0], call.out[0]);
  for (size_t input = 1; input < call.in.size(); ++input) {
    kAdd.Apply(call.out[0], call.in[input], call.out[0]);
  }
}

}  // namespace

DType CommonType(DType a, DType b) {
  if (a == DType::kFloat64 || b == DType::kFloat64) return DType::kFloat64;
  if (IsFloating(a) || IsFloating(b)) return DType::kFloat32;
  if (a == DType::kBool || (b != DType::kBool && SizeOf(a) < SizeOf(b))) std::swap(a, b);
  const auto is_signed = [](DType dtype) { return ToString(dtype)[0] == 'i'; };
  if (b == DType::kBool || is_signed(a) == is_signed(b)) return a;
  if (is_signed(a) && SizeOf(a) > SizeOf(b)) return a;
  return DTypeFromName(Format("int{}", 16 * SizeOf(a))).value_or(DType::kFloat32);
}

DType TypeWithScalar(const Node& node, DType data) {
  if (!node.param<ScalarParam>().is_int && data != DType::kFloat64) return DType::kFloat32;
  return data == DType::kBool ? DType::kInt64 : data;
}

void RequireIntegers(const Node& node, const DTypes& in) {
  const auto found = std::find_if(in.begin(), in.end(), IsFloating);
  if (found == in.end()) return;
  Fail("{} is {}, but must be an integer or bool", node.op->InputNames(node)[found - in.begin()],
       *found);
}

REQUANT_REGISTER_OP(add_n)
    .describe("The sum of tensors of one shape.")
    .alias({"ElementWiseSum", "_npx_add_n"})
    .params<AddNParam>()
    .inputs({"arg0", "arg1"},
            [](const Node& node) { return NumberedNames("arg", node.param<AddNParam>().num_args); })
    .set_attr<FInferShape>(EqualShapes)
    .set_attr<FInferType>(SameTypes)
    .set_attr<FCompute>(AddN)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FMixesLayouts>(true)
    .set_attr<FInPlace>(FirstInput);

}  // namespace requant
