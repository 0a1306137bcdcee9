// Running sums and products.

#include "kernel/recurrent/sequences.h"
#include "operator/reduction/reduce.h"

namespace requant {
namespace {

struct CumsumParam : dmlc::Parameter<CumsumParam> {
  std::optional<int> axis;
  std::string dtype;

  DMLC_DECLARE_PARAMETER(CumsumParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("Default: all elements, in order.");
    DMLC_DECLARE_FIELD(dtype).set_default("None").describe("The result's type.");
  }
};
REQUANT_REGISTER_PARAMETER(CumsumParam);

struct AccumulateParam : dmlc::Parameter<AccumulateParam>, kernel::Accumulation {
  DMLC_DECLARE_PARAMETER(AccumulateParam) {
    DMLC_DECLARE_FIELD(multiplies).set_default(false).describe("Takes products, and not sums.");
    DMLC_DECLARE_FIELD(exclusive).set_default(false).describe("Leaves out the element itself.");
    DMLC_DECLARE_FIELD(reverse).set_default(false).describe("Starts from the end.");
  }
};
REQUANT_REGISTER_PARAMETER(AccumulateParam);

void Accumulate(const OpCall& call, int64_t axis, const kernel::Accumulation& how) {
  const Shape& shape = call.out[0].shape();
  const int along = ResolveAxis(axis, shape);
  kernel::Accumulate(kernel::Lines::Across(shape, along, along + 1), how, call.in[0], call.out[0]);
}

}  // namespace

REQUANT_REGISTER_OP(_np_cumsum)
    .describe("The running sum along an axis.")
    .alias({"cumsum", "_npi_cumsum"})
    .params<CumsumParam>()
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const std::optional<int> axis = node.param<CumsumParam>().axis;
      if (axis) ResolveAxis(*axis, in.symbolic(0));
      return Shapes{axis ? in.symbolic(0) : Shape{CountElements(in.symbolic(0))}};
    })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      const DType usual = in[0] == DType::kBool ? DType::kInt64 : in[0];
      return DTypes{NamedType(node.param<CumsumParam>().dtype, usual)};
    })
    .set_attr<FCompute>([](const OpCall& call) {
      Accumulate(call, call.node.param<CumsumParam>().axis.value_or(0), {});
    });

REQUANT_REGISTER_OP(_requant_accumulate)
    .describe("The running sum or product along the axis that a tensor names.")
    .inputs({"data", "axis"})
    .params<AccumulateParam>()
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      if (in[1].size() != 1) Fail("axis is {}, but must be one number", in[1]);
      return Shapes{in.symbolic(0)};
    })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, 1, {DType::kInt32, DType::kInt64});
      return DTypes{in[0]};
    })
    .set_attr<FCompute>([](const OpCall& call) {
      Accumulate(call, call.in[1].ToVector<int64_t>()[0], call.node.param<AccumulateParam>());
    });

}  // namespace requant
