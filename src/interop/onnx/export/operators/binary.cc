// The functions of two values of kernel/elementwise/elementwise.h. The opset that we write lacks
// several.

#include <cmath>

#include "core/dtype.h"
#include "interop/onnx/export/operators/functions.h"

namespace requant::onnx {
namespace {

struct Operands {
  Value Number(double value) const { return t.Scalar(value, dtype); }
  Value Of(const char* op, const Value& x) const { return t.Emit(op, {x}); }
  Value Of(const char* op, const Value& x, const Value& y) const { return t.Emit(op, {x, y}); }
  Value Where(const Value& condition, const Value& x, const Value& y) const {
    return t.Emit("Where", {condition, x, y});
  }
  Value IsZero(const Value& x) const { return Of("Equal", x, Number(0)); }
  Value IsNegative(const Value& x) const { return Of("Less", x, Number(0)); }
  Operands As(DType other) const {
    return {t, t.Convert(a, dtype, other), t.Convert(b, dtype, other), other};
  }

  Translation& t;
  Value a;
  Value b;
  DType dtype;
};

using Writer = std::function<Value(const Operands&)>;

Writer Plain(const char* op) {
  return [=](const Operands& o) { return o.Of(op, o.a, o.b); };
}

Value Remainder(const Operands& o) {
  if (IsFloating(o.dtype)) return o.t.Emit("Mod", {o.a, o.b}, {{"fmod", int64_t{1}}});
  // Runtimes take integers through a double for Mod's own form of this.
  const Value is_minus_one = o.IsZero(o.Of("Add", o.b, o.Number(1)));
  const Value divisor = o.Of("Add", o.b, o.Of("Mul", o.t.Cast(is_minus_one, o.dtype), o.Number(2)));
  return o.Of("Sub", o.a, o.Of("Mul", o.Of("Div", o.a, divisor), divisor));
}

Value Modulo(const Operands& o) {
  if (!IsFloating(o.dtype)) return o.Of("Mod", o.a, o.b);
  const Value rest = Remainder(o);
  const Value signs_differ = o.IsNegative(o.Of("Mul", rest, o.Of("Sign", o.b)));
  return o.Where(o.IsZero(o.b), o.Number(0), o.Where(signs_differ, o.Of("Add", rest, o.b), rest));
}

Value FloorDivide(const Operands& o) {
  if (IsFloating(o.dtype)) return o.Of("Floor", o.Of("Div", o.a, o.b));
  return o.Of("Div", o.Of("Sub", o.a, Modulo(o)), o.b);
}

Value Hypot(const Operands& o) {
  const Operands real = o.As(DType::kFloat32);
  const Value sum = o.Of("Add", o.Of("Mul", real.a, real.a), o.Of("Mul", real.b, real.b));
  return o.t.Convert(o.Of("Sqrt", sum), real.dtype, o.dtype);
}

/// -0 counts as negative.
Value SignBit(const Operands& o, const Value& x) {
  return o.IsNegative(o.Of("Add", x, o.Of("Reciprocal", x)));
}

Value CopySign(const Operands& o) {
  return o.Of("Mul", o.Of("Abs", o.a), o.Where(SignBit(o, o.b), o.Number(-1), o.Number(1)));
}

Value ArcTan2(const Operands& o) {
  const Value angle = o.Where(o.IsZero(o.a), o.a, o.Of("Atan", o.Of("Div", o.a, o.b)));
  const Value half_turn = CopySign({o.t, o.Number(M_PI), o.a, o.dtype});
  return o.Where(SignBit(o, o.b), o.Of("Add", angle, half_turn), angle);
}

Value Shift(const Operands& o, const Value& x, const Value& count, const std::string& direction) {
  return o.t.Emit("BitShift", {o.t.Cast(x, DType::kUint64), o.t.Cast(count, DType::kUint64)},
                  {{"direction", direction}});
}

/// `sums` * (a + b) + `commons` * (a & b). The common bits are found one by one, along a new axis.
Writer Bitwise(int sums, int commons) {
  return [=](const Operands& given) {
    const Operands o = given.As(DType::kInt64);
    Ints places(8 * SizeOf(given.dtype));
    Ints weights(places.size());
    for (size_t place = 0; place < places.size(); ++place) {
      places[place] = static_cast<int64_t>(place);
      weights[place] = static_cast<int64_t>(uint64_t{1} << place);
    }
    const auto bits = [&](const Value& x) {
      const Value shifted = Shift(o, o.t.Unsqueeze(x, {-1}), o.t.List(places), "RIGHT");
      return o.Of("Mod", o.t.Cast(shifted, o.dtype), o.Number(2));
    };
    const Value common = o.t.Emit("Einsum", {o.Of("Mul", bits(o.a), bits(o.b)), o.t.List(weights)},
                                  {{"equation", std::string("...i,i->...")}});
    const Value result = o.Of("Add", o.Of("Mul", o.Of("Add", o.a, o.b), o.Number(sums)),
                              o.Of("Mul", common, o.Number(commons)));
    return o.t.Convert(result, o.dtype, given.dtype);
  };
}

/// BitShift is for unsigned numbers, and for counts below their width.
Writer Shifts(const std::string& direction) {
  return [=](const Operands& given) {
    const Operands o = given.As(DType::kInt64);
    const bool extends_sign = direction == "RIGHT" && given.dtype != DType::kUint64;
    const auto invert_if_negative = [&](const Value& x) {
      return extends_sign ? o.Where(o.IsNegative(o.a), o.Of("Sub", o.Number(-1), x), x) : x;
    };
    const Value count = o.Of("Mod", o.b, o.Number(64));
    const Value shifted = o.t.Cast(Shift(o, invert_if_negative(o.a), count, direction), o.dtype);
    const Value result = o.Where(o.Of("Equal", count, o.b), shifted, o.Number(0));
    return o.t.Convert(invert_if_negative(result), o.dtype, given.dtype);
  };
}

const std::map<std::string, Writer> kArithmetic{
    {"add", Plain("Add")},
    {"arctan2", ArcTan2},
    {"bitwise_and", Bitwise(0, 1)},
    {"bitwise_or", Bitwise(1, -1)},
    {"bitwise_xor", Bitwise(1, -2)},
    {"copysign", CopySign},
    {"div", Plain("Div")},
    {"floor_divide", FloorDivide},
    {"fmod", Remainder},
    {"hypot", Hypot},
    {"leaky", Plain("PRelu")},
    {"maximum", Plain("Max")},
    {"minimum", Plain("Min")},
    {"mod", Modulo},
    {"mul", Plain("Mul")},
    {"power", Plain("Pow")},
    {"shift_left", Shifts("LEFT")},
    {"shift_right", Shifts("RIGHT")},
    {"sub", Plain("Sub")},
};

const std::map<std::string, Writer> kComparisons{
    {"equal", Plain("Equal")},
    {"greater", Plain("Greater")},
    {"greater_equal", Plain("GreaterOrEqual")},
    {"less", Plain("Less")},
    {"less_equal", Plain("LessOrEqual")},
    {"not_equal", [](const Operands& o) { return o.Of("Not", o.Of("Equal", o.a, o.b)); }},
};

const std::map<std::string, Writer> kLogic{
    {"and", Plain("And")}, {"or", Plain("Or")}, {"xor", Plain("Xor")}};

}  // namespace

DType WorkingType(DType dtype) {
  if (dtype == DType::kUint32) return DType::kInt64;
  return SizeOf(dtype) < 4 ? DType::kInt32 : dtype;
}

Value EmitBinary(Translation& t, const std::string& name, const Value& a, const Value& b,
                 DType dtype, DType result) {
  const Operands given{t, a, b, dtype};
  const bool is_bitwise = dtype == DType::kBool && name.rfind("bitwise_", 0) == 0;
  const auto logic = kLogic.find(is_bitwise ? name.substr(name.find('_') + 1) : name);
  if (logic != kLogic.end()) {
    return t.Convert(logic->second(given.As(DType::kBool)), DType::kBool, result);
  }
  const Operands operands = given.As(WorkingType(dtype));
  if (const auto comparison = kComparisons.find(name); comparison != kComparisons.end()) {
    return t.Convert(comparison->second(operands), DType::kBool, result);
  }
  const auto found = kArithmetic.find(name);
  if (found == kArithmetic.end()) Fail("the function '{}' has no ONNX form", name);
  return t.Convert(found->second(operands), operands.dtype, result);
}

}  // namespace requant::onnx
