// Tests of one value, and where.

#include "interop/onnx/export/operators/functions.h"

namespace requant::onnx {
namespace {

Value Truth(Translation& t) { return t.InputAs(0, DType::kBool); }

Translator OfFloats(const char* op, const Attributes& attributes = {}) {
  return [=](Translation& t) {
    return Values{
        t.Emit(op, {t.type(0) == DType::kFloat64 ? t.input(0) : t.InputAs(0, DType::kFloat32)},
               attributes)};
  };
}

Values IsFinite(Translation& t) {
  return {t.Emit("Not", {t.Emit("Or", {OfFloats("IsNaN")(t)[0], OfFloats("IsInf")(t)[0]})})};
}

Values Not(Translation& t) { return {t.Emit("Not", {Truth(t)})}; }

Values InvertBits(Translation& t) {
  if (t.type(0) == DType::kBool) return Not(t);
  constexpr DType kWide = DType::kInt64;
  return {EmitBinary(t, "sub", t.Scalar(-1, kWide), t.InputAs(0, kWide), kWide, t.type(0))};
}

/// An input of this index, or the attribute of this name.
using Source = std::variant<int, const char*>;

Value Select(Translation& t, const Value& condition, Source x, Source y) {
  const DType result = t.output_type();
  const DType work = result == DType::kUint64 ? DType::kInt64 : WorkingType(result);
  const auto value = [&](Source source) {
    if (const int* input = std::get_if<int>(&source)) return t.InputAs(*input, work);
    return t.Convert(t.Scalar(t.Double(std::get<const char*>(source)), result), result, work);
  };
  return t.Convert(t.Emit("Where", {condition, value(x), value(y)}), work, result);
}

Translator Selects(Source x, Source y) {
  return [=](Translation& t) { return Values{Select(t, Truth(t), x, y)}; };
}

/// A condition with one axis chooses rows.
Values Where(Translation& t) {
  Value condition = Truth(t);
  if (t.rank(0) == 1 && t.rank(1) > 1) {
    Ints extents(t.rank(1), 1);
    extents[0] = 0;
    condition = t.Reshape(condition, extents);
  }
  return {Select(t, condition, 1, 2)};
}

}  // namespace

REQUANT_EXPORT({"_npi_isnan", OfFloats("IsNaN")}, {"_npi_isinf", OfFloats("IsInf")},
               {"_npi_isposinf", OfFloats("IsInf", {{"detect_negative", int64_t{0}}})},
               {"_npi_isneginf", OfFloats("IsInf", {{"detect_positive", int64_t{0}}})},
               {"_npi_isfinite", IsFinite}, {"_npi_logical_not", Not},
               {"_npi_bitwise_not", InvertBits}, {"where", Where}, {"_npi_where", Selects(1, 2)},
               {"_npi_where_lscalar", Selects("scalar", 1)},
               {"_npi_where_rscalar", Selects(1, "scalar")},
               {"_npi_where_scalar2", Selects("x", "y")});

}  // namespace requant::onnx
