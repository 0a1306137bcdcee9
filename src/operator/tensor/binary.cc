// Float functions of two or more tensors.

#include "operator/tensor/elementwise.h"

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
  if (!in.known(0) && in.size() > 1) in.Expect(0, in[1]);
  for (int input = 1; input < in.size(); ++input) in.Expect(input, in[0]);
  return {in[0]};
}

Shapes BroadcastShape(const Node& /*node*/, InputShapes& in) {
  return {BroadcastShapes(in[0], in[1])};
}

struct Row {
  const char* function;
  const char* formula;
  Names elementwise;  ///< The operator's name, and then its aliases.
  Names broadcasting;
  const char* quantized = nullptr;
};

void Register(const Row& row, const Names& names, const char* shapes,
              const FInferShape::Type& infer_shape) {
  Op& op = Op::Register(names[0])
               .alias({names.begin() + 1, names.end()})
               .describe(std::string(row.formula) + shapes)
               .inputs({"lhs", "rhs"})
               .set_attr<FInferShape>(infer_shape)
               .set_attr<FInferType>(FloatTypes)
               .set_attr<FCompute>([binary = kernel::Binary(row.function)](const OpCall& call) {
                 binary.Apply(call.in[0], call.in[1], call.out[0]);
               })
               .set_attr<FBinary>(row.function)
               .set_attr<FIsAdd>(row.function == std::string("add"))
               .set_attr<FFollowsLayout>(true)
               .set_attr<FInPlace>(FirstInput);
  if (row.quantized == nullptr) return;
  // These operators let any attribute pass, which their twins do not.
  op.set_attr<FQuantizable>(QuantizeType::kSupport)
      .set_attr<FQuantizedOp>(
          [twin = row.quantized](const Node& node) { return Node::Call(twin, node.name, {}); });
}

[[maybe_unused]] const bool kBinaryFunctions = [] {
  for (const Row& row : std::initializer_list<Row>{
           {"add",
            "lhs + rhs",
            {"elemwise_add", "_plus", "_Plus", "_add"},
            {"broadcast_add", "broadcast_plus"},
            "_contrib_quantized_elemwise_add"},
           {"mul",
            "lhs * rhs",
            {"elemwise_mul", "_mul", "_Mul"},
            {"broadcast_mul"},
            "_contrib_quantized_elemwise_mul"},
           {"sub",
            "lhs - rhs",
            {"elemwise_sub", "_minus", "_Minus", "_sub"},
            {"broadcast_sub", "broadcast_minus"}},
           {"div", "lhs / rhs", {"elemwise_div", "_div", "_Div"}, {"broadcast_div"}},
           {"maximum", "max(lhs, rhs)", {"_maximum", "_Maximum"}, {"broadcast_maximum"}},
           {"minimum", "min(lhs, rhs)", {"_minimum", "_Minimum"}, {"broadcast_minimum"}},
           {"power", "lhs^rhs", {"_power", "_Power"}, {"broadcast_power"}}}) {
    Register(row, row.elementwise, ", for equal shapes.", EqualShapes);
    Register(row, row.broadcasting, ", with broadcasting.", BroadcastShape);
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

REQUANT_REGISTER_OP(add_n)
    .describe("The sum of tensors of one shape.")
    .alias({"ElementWiseSum"})
    .params<AddNParam>()
    .inputs({"arg0", "arg1"},
            [](const Node& node) { return NumberedNames("arg", node.param<AddNParam>().num_args); })
    .set_attr<FInferShape>(EqualShapes)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FCompute>(AddN)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FInPlace>(FirstInput);

}  // namespace requant
