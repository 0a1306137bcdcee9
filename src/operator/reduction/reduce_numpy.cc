// The reductions of NumPy mode and of ONNX, whose results may have no axis.

#include "operator/elementwise/elementwise.h"
#include "operator/reduction/reduce.h"

namespace requant {
namespace {

using kernel::Reduction;

struct AxesParam : dmlc::Parameter<AxesParam> {
  std::optional<Shape> axis;
  bool keepdims;
  std::string dtype;
  std::optional<float> initial;
  int ddof;

  Reducing As(Reduction reduction) const {
    if (initial) Fail("`initial` is not supported, as in MXNet");
    return {reduction, axis, keepdims, false, false, false, ddof};
  }

  DMLC_DECLARE_PARAMETER(AxesParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes to reduce. Default: all.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keeps them, with extent 1.");
    DMLC_DECLARE_FIELD(dtype).set_default("None").describe("The result's type.");
    DMLC_DECLARE_FIELD(initial).set_default({}).describe("Must be None.");
    DMLC_DECLARE_FIELD(ddof).set_default(0).describe("A variance divides by the count less this.");
  }
};
REQUANT_REGISTER_PARAMETER(AxesParam);

struct OrderParam : dmlc::Parameter<OrderParam> {
  double ord;
  int flag;

  DMLC_DECLARE_PARAMETER(OrderParam) {
    DMLC_DECLARE_FIELD(ord).set_default(2).describe("The order: 1 or 2.");
    DMLC_DECLARE_FIELD(flag).set_default(-1).describe("-1 for vectors, 1 or -2 for any rank.");
  }
};
REQUANT_REGISTER_PARAMETER(OrderParam);

struct ListedAxesParam : dmlc::Parameter<ListedAxesParam> {
  int function;
  bool keepdims;
  bool noop_with_empty_axes;

  DMLC_DECLARE_PARAMETER(ListedAxesParam) {
    auto& field = DMLC_DECLARE_FIELD(function).describe("The reduction.");
    for (const auto& [name, reduction] : {std::pair{"sum", Reduction::kSum},
                                          {"mean", Reduction::kMean},
                                          {"prod", Reduction::kProduct},
                                          {"max", Reduction::kMax},
                                          {"min", Reduction::kMin},
                                          {"l1", Reduction::kSumOfSizes},
                                          {"l2", Reduction::kRootOfSquares},
                                          {"sum_square", Reduction::kSumOfSquares},
                                          {"log_sum_exp", Reduction::kLogSumExp}}) {
      field.add_enum(name, static_cast<int>(reduction));
    }
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keeps the axes, with extent 1.");
    DMLC_DECLARE_FIELD(noop_with_empty_axes)
        .set_default(false)
        .describe("An empty list means no axis, and not all.");
  }
};
REQUANT_REGISTER_PARAMETER(ListedAxesParam);

DType Same(DType data) { return data; }
DType Counting(DType data) { return data == DType::kBool ? DType::kInt64 : data; }
DType Real(DType /*data*/) { return DType::kFloat32; }
DType Truth(DType /*data*/) { return DType::kBool; }

struct ReductionRow {
  Names names;
  Reduction reduction;
  const char* description;
  DType (*usual_type)(DType data);
};

[[maybe_unused]] const bool kNumpyReductions = [] {
  for (const ReductionRow& row : std::initializer_list<ReductionRow>{
           {{"_np_sum", "_npi_sum"}, Reduction::kSum, "The sum", Counting},
           {{"_np_prod", "_np_product", "_npi_prod"}, Reduction::kProduct, "The product", Counting},
           {{"_np_max", "_np_amax", "_npi_max", "_npi_amax"}, Reduction::kMax, "The maximum", Same},
           {{"_np_min", "_np_amin", "_npi_min", "_npi_amin"}, Reduction::kMin, "The minimum", Same},
           {{"_np_any", "_np_sometrue", "_npi_any"}, Reduction::kAny, "Logical or", Truth},
           {{"_np_all", "_npi_all"}, Reduction::kAll, "Logical and", Truth},
           {{"_npi_mean"}, Reduction::kMean, "The mean", Real},
           {{"_npi_var"}, Reduction::kVariance, "The variance", Real},
           {{"_npi_std"}, Reduction::kDeviation, "The standard deviation", Real}}) {
    RegisterAs(row.names)
        .describe(Format("{} over axes, by NumPy's rules.", row.description))
        .params<AxesParam>()
        .family(
            Reduces([=](const Node& node) { return node.param<AxesParam>().As(row.reduction); }))
        .set_attr<FInferType>([=](const Node& node, const DTypes& in) {
          // MXNet's versions disagree on the type of an integer's variance.
          if (row.reduction >= Reduction::kVariance) RequireType(node, in, 0, {DType::kFloat32});
          return DTypes{NamedType(node.param<AxesParam>().dtype, row.usual_type(in[0]))};
        });
  }
  return true;
}();

Reducing Norm(const Node& node) {
  const auto& order = node.param<OrderParam>();
  const auto& axes = node.param<AxesParam>();
  if ((order.ord != 1 && order.ord != 2) || order.flag == 0 || order.flag > 1) {
    Fail("only the norms of order 1 and 2 of vectors, and Frobenius's of matrices, are supported");
  }
  return axes.As(order.ord == 1 ? Reduction::kSumOfSizes : Reduction::kRootOfSquares);
}

}  // namespace

REQUANT_REGISTER_OP(_npi_norm)
    .describe("The norm of order 1 or 2 over axes.")
    .params<AxesParam, OrderParam>()
    .family(Reduces(Norm))
    .set_attr<FInferShape>([infer = *Op::Extend("_np_sum").attr<FInferShape>()](const Node& node,
                                                                                InputShapes& in) {
      const Shape axes = node.param<AxesParam>().axis.value_or(in.symbolic(0));
      if (node.param<OrderParam>().flag == -1 && axes.rank() > 1) {
        Fail("of the norms of matrices, only Frobenius's is supported");
      }
      return infer(node, in);
    })
    .set_attr<FInferType>(FloatTypes);

REQUANT_REGISTER_OP(_requant_reduce)
    .describe("A reduction over the axes that a tensor lists. The result has the data's type.")
    .inputs({"data", "axes"})
    .params<ListedAxesParam>()
    .family(Reduces([](const Node& node) {
      const auto& param = node.param<ListedAxesParam>();
      return Reducing{static_cast<Reduction>(param.function),
                      std::nullopt,
                      param.keepdims,
                      false,
                      false,
                      param.noop_with_empty_axes};
    }))
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, 1, {DType::kInt64});
      return DTypes{in[0]};
    });

}  // namespace requant
