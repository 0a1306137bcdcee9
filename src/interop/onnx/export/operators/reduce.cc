// Every operator with a ReducingRule.

#include "operator/reduction/reduce.h"

#include "interop/onnx/export/operators/functions.h"

namespace requant::onnx {
namespace {

using kernel::Reduction;

/// Data and axes that are known when the file is written. No axes mean all.
struct Reduced {
  Value By(const char* op, const Value& value) const { return t.Reduce(op, value, axes, keeps); }

  Translation& t;
  Value data;
  Ints axes;
  bool keeps;
};

Value Variance(const Reduced& r, int correction) {
  Translation& t = r.t;
  const Value mean = t.Reduce("ReduceMean", r.data, r.axes, true);
  const Value deviations = t.Emit("Sub", {r.data, mean});
  const Value squares = t.Emit("Mul", {deviations, deviations});
  if (correction == 0) return r.By("ReduceMean", squares);
  const Value count = t.Emit("Div", {t.Emit("Size", {r.data}), t.Emit("Size", {mean})});
  return t.Emit("Div", {r.By("ReduceSum", squares),
                        t.Emit("Sub", {t.Cast(count, DType::kFloat32), t.Scalar(correction)})});
}

Value Place(const Reduced& r, const char* op, bool last) {
  Translation& t = r.t;
  const bool of_all = r.axes.empty();
  Value place = t.Emit(op, {of_all ? t.Reshape(r.data, {-1}) : r.data},
                       {{"axis", of_all ? 0 : r.axes[0]},
                        {"keepdims", int64_t{r.keeps && !of_all}},
                        {"select_last_index", int64_t{last}}});
  if (of_all && r.keeps) place = t.Reshape(place, Ints(t.rank(0), 1));
  return t.Convert(place, DType::kInt64, t.output_type());
}

/// Whether any element is true, or else whether none is false.
Value Logical(const Reduced& r, bool any) {
  Translation& t = r.t;
  const Value truths = t.Convert(r.data, t.type(0), DType::kBool);
  const Value count =
      r.By("ReduceSum", t.Cast(any ? truths : t.Emit("Not", {truths}), DType::kInt64));
  return EmitBinary(t, any ? "greater" : "equal", count, t.Scalar(0, DType::kInt64), DType::kInt64,
                    t.output_type());
}

Value Apply(Reduced r, Reduction reduction, int correction) {
  static const std::map<Reduction, const char*> kPlain{
      {Reduction::kSum, "ReduceSum"},
      {Reduction::kMean, "ReduceMean"},
      {Reduction::kProduct, "ReduceProd"},
      {Reduction::kMax, "ReduceMax"},
      {Reduction::kMin, "ReduceMin"},
      {Reduction::kSumOfSizes, "ReduceL1"},
      {Reduction::kSumOfSquares, "ReduceSumSquare"},
      {Reduction::kRootOfSquares, "ReduceL2"},
      {Reduction::kLogSumExp, "ReduceLogSumExp"}};
  Translation& t = r.t;
  const bool of_flags = t.type(0) == DType::kBool;
  if (reduction == Reduction::kAny || (reduction == Reduction::kMax && of_flags)) {
    return Logical(r, true);
  }
  if (reduction == Reduction::kAll || (reduction == Reduction::kMin && of_flags)) {
    return Logical(r, false);
  }
  const bool in_float = IsFloating(t.type(0)) || IsFloating(t.output_type()) ||
                        reduction >= Reduction::kRootOfSquares;
  const bool is_wide = SizeOf(t.output_type()) > 4;
  const DType real = t.type(0) == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const DType work = in_float ? real : is_wide ? DType::kInt64 : WorkingType(t.type(0));
  r.data = t.Convert(r.data, t.type(0), work);
  if (const auto plain = kPlain.find(reduction); plain != kPlain.end()) {
    return t.Convert(r.By(plain->second, r.data), work, t.output_type());
  }
  if (reduction >= Reduction::kVariance) {
    const Value variance = Variance(r, correction);
    const Value result = reduction == Reduction::kVariance ? variance : t.Emit("Sqrt", {variance});
    return t.Convert(result, work, t.output_type());
  }
  const bool largest = reduction == Reduction::kFirstMaxAt || reduction == Reduction::kLastMaxAt;
  return Place(r, largest ? "ArgMax" : "ArgMin", reduction >= Reduction::kLastMaxAt);
}

Ints Count(int first, int count, int step = 1) {
  Ints numbers(count);
  for (int index = 0; index < count; ++index) numbers[index] = first + index * step;
  return numbers;
}

/// The opset takes axes only as attributes. So each axis becomes two, one that is kept and one that
/// is reduced, and the list decides which of them has an extent of 1.
Value OverListedAxes(Translation& t, const Reducing& reducing) {
  const int rank = t.rank(0);
  const auto whole = [&](int value) { return t.Scalar(value, DType::kInt64); };
  const Value listed = t.Emit("Mod", {t.Reshape(t.input(1), {-1, 1}), whole(std::max(rank, 1))});
  const Value matches = t.Cast(t.Emit("Equal", {listed, t.List(Count(0, rank))}), DType::kInt64);
  Value kept = t.Emit("Equal", {t.Reduce("ReduceSum", matches, {0}, false), whole(0)});
  if (!reducing.empty_means_none) {
    kept = t.Emit("And", {kept, t.Emit("Greater", {t.Emit("Size", {listed}), whole(0)})});
  }
  const Value extents = t.Extents(t.input(0));
  const Values pairs{t.Unsqueeze(t.Emit("Where", {kept, extents, whole(1)}), {1}),
                     t.Unsqueeze(t.Emit("Where", {kept, whole(1), extents}), {1})};
  const auto reshape = [&](const Value& value, const Value& shape) {
    return t.Emit("Reshape", {value, shape}, {{"allowzero", int64_t{1}}});
  };
  const Value split =
      reshape(t.input(0), t.Reshape(t.Emit("Concat", pairs, {{"axis", int64_t{1}}}), {-1}));
  Value result = Apply({t, split, Count(1, rank, 2), false}, reducing.reduction, 0);
  return reducing.keepdims ? result : reshape(result, t.Emit("Compress", {extents, kept}));
}

Values Reduce(Translation& t) {
  Reducing reducing = (*FamilyOf<ReducingRule>(t.node))(t.node);
  if (t.node.inputs.size() > 1) {
    const Tensor listed = t.constant(1);
    if (!listed.has_data()) return {OverListedAxes(t, reducing)};
    reducing.TakeAxesFrom(listed);
  }
  const Shape named = reducing.axes.value_or(Shape());
  Reduced r{t, t.input(0), Ints(named.begin(), named.end()), reducing.keepdims};
  if (reducing.exclude) {
    r.axes.clear();
    for (int axis = 0; axis < t.rank(0); ++axis) {
      if (reducing.AxesOf(t.shape(0))[axis]) r.axes.push_back(axis);
    }
  }
  const bool may_take_all =
      !reducing.axes || !t.known_shape(0) || t.rank(0) == static_cast<int>(r.axes.size());
  const bool gets_axis = reducing.at_least_one_axis && may_take_all && !r.keeps;
  // Over no axis, each element is reduced alone.
  if (reducing.axes && r.axes.empty()) {
    r.data = t.Unsqueeze(r.data, {0});
    r.axes = {0};
    r.keeps = false;
  }
  Values results{Apply(r, reducing.reduction, reducing.correction)};
  if (t.node.num_outputs > 1) results.push_back(Variance(r, 0));
  for (Value& result : results) result = gets_axis ? t.WithAnAxis(result) : result;
  return results;
}

[[maybe_unused]] const bool kReductions = [] {
  for (const char* op :
       {"sum",         "mean",        "prod",           "max",      "min",
        "norm",        "moments",     "argmax",         "argmin",   "argmax_channel",
        "_np_sum",     "_np_prod",    "_np_max",        "_np_min",  "_np_any",
        "_np_all",     "_npi_mean",   "_npi_var",       "_npi_std", "_npi_norm",
        "_npi_argmax", "_npi_argmin", "_requant_reduce"}) {
    AddTranslators({{op, Reduce}});
  }
  return true;
}();

}  // namespace
}  // namespace requant::onnx
