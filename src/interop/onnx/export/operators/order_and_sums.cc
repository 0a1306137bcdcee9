// Sorting, running sums, and sums of products.

#include "interop/onnx/export/operators/functions.h"
#include "operator/matrix/contraction.h"
#include "operator/reduction/order.h"

namespace requant::onnx {
namespace {

Values Order(Translation& t) {
  const Ordering ordering = (*FamilyOf<OrderingRule>(t.node))(t.node);
  const DType dtype = t.type(0);
  const bool is_unsigned = dtype == DType::kUint64;
  const DType work = is_unsigned ? DType::kInt64 : WorkingType(dtype);
  // Inverting the top bit makes the order of signed numbers that of unsigned ones.
  const auto offset = [&](const Value& value) {
    return is_unsigned ? t.Emit("Add", {value, t.Scalar(-0x1p63, work)}) : value;
  };
  Value data = offset(t.InputAs(0, work));
  if (!ordering.axis) data = t.Reshape(data, {-1});
  const int64_t axis = ordering.axis.value_or(0);
  const Value count = t.node.inputs.size() > 1 ? t.Reshape(t.input(1), {1})
                      : ordering.count         ? t.List({*ordering.count})
                                               : t.Extent(data, axis);
  const Values top = t.EmitMany(2, "TopK", {data, count},
                                {{"axis", axis}, {"largest", int64_t{!ordering.ascending}}});
  if (ordering.result == Ordering::kMask) {
    const auto filled = [&](const Value& like, double value) {
      return t.Emit("Expand", {t.Scalar(value, work), t.Extents(like)});
    };
    Value mask =
        t.Emit("ScatterElements", {filled(data, 0), top[1], filled(top[1], 1)}, {{"axis", axis}});
    if (!ordering.axis) mask = t.Emit("Reshape", {mask, t.Extents(t.input(0))});
    return {t.Convert(mask, work, dtype)};
  }
  const Value values = t.Convert(offset(top[0]), work, dtype);
  const Value indices = t.Convert(top[1], DType::kInt64, ordering.index_type);
  if (ordering.result == Ordering::kBoth) return {values, indices};
  return {ordering.result == Ordering::kValues ? values : indices};
}

DType SummingType(const Translation& t) {
  return t.output_type() == DType::kUint64 ? DType::kInt64 : WorkingType(t.output_type());
}

Values Cumsum(Translation& t) {
  const DType work = SummingType(t);
  const Value data = t.InputAs(0, work);
  const double axis = t.Has("axis") ? t.Double("axis") : 0;
  const Value sums = t.Emit(
      "CumSum", {t.Has("axis") ? data : t.Reshape(data, {-1}), t.Scalar(axis, DType::kInt64)});
  return {t.Convert(sums, work, t.output_type())};
}

Values Accumulate(Translation& t) {
  const auto sums = [&](const Value& data) {
    return t.Emit(
        "CumSum", {data, t.Reshape(t.input(1), {})},
        {{"exclusive", int64_t{t.Flag("exclusive")}}, {"reverse", int64_t{t.Flag("reverse")}}});
  };
  const DType work = SummingType(t);
  if (!t.Flag("multiplies")) return {t.Convert(sums(t.InputAs(0, work)), work, t.type(0))};
  // The opset has no running product. Its size comes from logarithms, and its sign from a count.
  constexpr DType kWide = DType::kFloat64;
  const Value data = t.InputAs(0, kWide);
  const Value size = t.Emit("Exp", {sums(t.Emit("Log", {t.Emit("Abs", {data})}))});
  const Value negatives = sums(t.Cast(t.Emit("Less", {data, t.Scalar(0, kWide)}), kWide));
  const Value product = t.Emit("Mul", {size, t.Emit("Pow", {t.Scalar(-1, kWide), negatives})});
  return {t.Cast(IsFloating(work) ? product : t.Emit("Round", {product}), t.type(0))};
}

Value Einsum(Translation& t, const std::string& equation) {
  const DType work = SummingType(t);
  Values inputs(t.node.inputs.size());
  for (int index = 0; index < static_cast<int>(inputs.size()); ++index) {
    inputs[index] = t.InputAs(index, work);
  }
  return t.Convert(t.Emit("Einsum", inputs, {{"equation", equation}}), work, t.output_type());
}

/// For the products of two tensors.
Values Contract(Translation& t) {
  const Contraction c = (*FamilyOf<ContractionRule>(t.node))(t.node, {t.rank(0), t.rank(1)});
  Value result = Einsum(t, Format("{},{}->{}", c.operands[0], c.operands[1], c.result));
  if (c.factor != 1) result = t.Emit("Mul", {result, t.Scalar(c.factor)});
  return {c.at_least_one_axis && c.result.empty() ? t.Reshape(result, {1}) : result};
}

}  // namespace

REQUANT_EXPORT({"sort", Order}, {"argsort", Order}, {"topk", Order}, {"_requant_topk", Order},
               {"_np_cumsum", Cumsum}, {"_requant_accumulate", Accumulate}, {"dot", Contract},
               {"_np_dot", Contract}, {"_npi_tensordot", Contract},
               {"_npi_tensordot_int_axes", Contract}, {"_linalg_gemm2", Contract},
               {"_npi_einsum",
                [](Translation& t) { return Values{Einsum(t, t.Text("subscripts"))}; }});

}  // namespace requant::onnx
