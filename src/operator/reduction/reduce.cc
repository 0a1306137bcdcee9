// Reductions over any set of axes: what all share, and MXNet's older operators.

#include "operator/reduction/reduce.h"

#include "operator/elementwise/elementwise.h"
#include "operator/float64.h"

namespace requant {
namespace {

using kernel::Reduction;

struct ReduceParam : dmlc::Parameter<ReduceParam> {
  Shape axis;
  bool keepdims;
  bool exclude;

  DMLC_DECLARE_PARAMETER(ReduceParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes to reduce. Default: all.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keeps them, with extent 1.");
    DMLC_DECLARE_FIELD(exclude).set_default(false).describe("Reduces the other axes.");
  }
};
REQUANT_REGISTER_PARAMETER(ReduceParam);

struct NormParam : dmlc::Parameter<NormParam> {
  int ord;
  std::string out_dtype;

  DMLC_DECLARE_PARAMETER(NormParam) {
    DMLC_DECLARE_FIELD(ord).set_default(2).set_range(1, 2).describe("The order: 1 or 2.");
    DMLC_DECLARE_FIELD(out_dtype).set_default("None").describe("Default: the data's type.");
  }
};
REQUANT_REGISTER_PARAMETER(NormParam);

struct MomentsParam : dmlc::Parameter<MomentsParam> {
  Shape axes;
  bool keepdims;

  DMLC_DECLARE_PARAMETER(MomentsParam) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe("The axes to reduce. Default: all.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keeps them, with extent 1.");
  }
};
REQUANT_REGISTER_PARAMETER(MomentsParam);

Reducing Older(Reduction reduction, const Shape& axes, bool keepdims, bool exclude = false) {
  if (axes.rank() == 0) return {reduction, std::nullopt, keepdims, false, true};
  return {reduction, axes, keepdims, exclude, true};
}

Reducing Older(Reduction reduction, const Node& node) {
  const auto& param = node.param<ReduceParam>();
  return Older(reduction, param.axis, param.keepdims, param.exclude);
}

/// `listed` is the node's second input, if it has one.
Reducing ReducingOf(const Node& node, const Tensor* listed) {
  Reducing reducing = (*FamilyOf<ReducingRule>(node))(node);
  if (listed != nullptr) reducing.TakeAxesFrom(*listed);
  return reducing;
}

Shape ReducedShape(const Shape& data, kernel::AxisSet axes, bool keepdims) {
  Shape shape;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (!axes[axis] || keepdims) shape.push_back(axes[axis] ? 1 : data[axis]);
  }
  return shape;
}

Shapes InferShape(const Node& node, InputShapes& in) {
  const Shape& data = in.symbolic(0);
  if (in.size() > 1 && in.optional_value(1) == nullptr) {
    // Several axes may name the same one.
    const bool keeps = ReducingOf(node, nullptr).keepdims;
    if (keeps || in[1].size() == 1)
      return {Shape::Filled(data.rank() - (keeps ? 0 : 1), kUnknownExtent)};
  }
  const Reducing reducing = ReducingOf(node, in.size() > 1 ? &in.value(1) : nullptr);
  Shape shape = ReducedShape(data, reducing.AxesOf(data), reducing.keepdims);
  if (shape.rank() == 0 && reducing.at_least_one_axis) shape = {1};
  const bool finds_place =
      reducing.reduction >= Reduction::kFirstMaxAt && reducing.reduction <= Reduction::kLastMinAt;
  if (finds_place && CountElements(data) == 0 && CountElements(shape) > 0) {
    Fail("data {} is empty along the axis, and so has no extreme", data);
  }
  Shapes shapes(node.num_outputs, shape);
  return shapes;
}

/// A second output is the variance.
kernel::Reducer ReducerOf(const OpCall& call, size_t output) {
  const Reducing reducing = ReducingOf(call.node, call.in.size() > 1 ? &call.in[1] : nullptr);
  const Tensor& in = call.in[0];
  const Tensor& out = call.out[output];
  const kernel::AxisSet axes = reducing.AxesOf(in.shape());
  return {output == 0 ? reducing.reduction : Reduction::kVariance, in, axes,
          Tensor::View(out.raw(), out.dtype(), ReducedShape(in.shape(), axes, true), out.layout()),
          reducing.correction};
}

[[maybe_unused]] const bool kOlderReductions = [] {
  struct Row {
    Names names;
    Reduction reduction;
    const char* noun;
  };
  for (const Row& row :
       std::initializer_list<Row>{{{"sum", "sum_axis"}, Reduction::kSum, "sum"},
                                  {{"mean"}, Reduction::kMean, "mean"},
                                  {{"prod"}, Reduction::kProduct, "product"},
                                  {{"max", "max_axis"}, Reduction::kMax, "maximum"},
                                  {{"min", "min_axis"}, Reduction::kMin, "minimum"}}) {
    RegisterAs(row.names)
        .describe(Format("The {} over axes.", row.noun))
        .params<ReduceParam>()
        .family(Reduces([kind = row.reduction](const Node& node) { return Older(kind, node); }));
  }
  return true;
}();

}  // namespace

void Reducing::TakeAxesFrom(const Tensor& second_input) {
  const int64_t* first = second_input.data<int64_t>();
  if (second_input.size() > 0 || empty_means_none) axes = Shape(first, first + second_input.size());
}

kernel::AxisSet Reducing::AxesOf(const Shape& data) const {
  kernel::AxisSet named;
  for (const int64_t axis : axes.value_or(Shape{})) named.set(ResolveAxis(axis, data));
  return !axes || exclude ? ~named : named;
}

std::function<void(Op&)> Reduces(const ReducingRule& describe) {
  return [=](Op& op) {
    op.set_attr<FFamily>(describe)
        .set_attr<FInferShape>(InferShape)
        .set_attr<FInferType>(SameTypes)
        .set_attr<FResourceRequest>(
            [](const OpCall& call) { return ReducerOf(call, 0).scratch_bytes(); })
        .set_attr<FCompute>([](const OpCall& call) {
          for (size_t output = 0; output < call.out.size(); ++output) {
            ReducerOf(call, output).Run(call.scratch);
          }
        })
        .set_attr<FFollowsLayout>(true);
  };
}

REQUANT_REGISTER_OP(norm)
    .describe("The sum of sizes, or the root of the sum of squares, over axes.")
    .alias({"_npx_norm"})
    .params<ReduceParam, NormParam>()
    .family(Reduces([](const Node& node) {
      return Older(
          node.param<NormParam>().ord == 1 ? Reduction::kSumOfSizes : Reduction::kRootOfSquares,
          node);
    }))
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      return DTypes{NamedType(node.param<NormParam>().out_dtype, in[0])};
    });

REQUANT_REGISTER_OP(moments)
    .describe("The mean and the variance over axes.")
    .outputs({"output0", "output1"})
    .params<MomentsParam>()
    .family(Reduces([](const Node& node) {
      const auto& param = node.param<MomentsParam>();
      return Older(Reduction::kMean, param.axes, param.keepdims);
    }))
    .set_attr<FInferType>(AnyFloatTypes);

}  // namespace requant
