#include "kernel/elementwise/integer_functions.h"

#include <algorithm>
#include <functional>
#include <map>

namespace requant::kernel {
namespace {

Integer Identity(Integer x) { return x; }
Integer Abs(Integer x) { return x < 0 ? -x : x; }
Integer Negative(Integer x) { return -x; }
Integer Relu(Integer x) { return x < 0 ? 0 : x; }
Integer Sign(Integer x) { return x < 0 ? -1 : Integer{x > 0}; }
Integer Square(Integer x) { return WrappingProduct(x, x); }
Integer Invert(Integer x) { return ~x; }

Integer Maximum(Integer a, Integer b) { return std::max(a, b); }
Integer Minimum(Integer a, Integer b) { return std::min(a, b); }
Integer Xor(Integer a, Integer b) { return Integer{(a != 0) != (b != 0)}; }
Integer Divide(Integer a, Integer b) { return b == 0 ? 0 : a / b; }
Integer Remainder(Integer a, Integer b) { return b == 0 ? 0 : a % b; }

Integer Modulo(Integer a, Integer b) {
  const Integer rest = Remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Integer FloorDivide(Integer a, Integer b) { return Divide(a - Modulo(a, b), b); }

Integer Power(Integer base, Integer exponent) {
  if (exponent < 0 && Abs(base) != 1) return 0;
  Integer result = 1;
  for (Integer left = Abs(exponent); left > 0; left /= 2, base = Square(base)) {
    if (left % 2 == 1) result = WrappingProduct(result, base);
  }
  return result;
}

int ShiftCount(Integer count) { return count < 0 || count > 64 ? 64 : static_cast<int>(count); }
Integer ShiftLeft(Integer a, Integer b) { return WrappingProduct(a, Integer{1} << ShiftCount(b)); }
Integer ShiftRight(Integer a, Integer b) { return a >> ShiftCount(b); }

template <template <class> class Operator>
Integer Apply(Integer a, Integer b) {
  return Operator<Integer>()(a, b);
}

template <auto kFunction>
void Loop(Integer* a, const Integer* b, int64_t count) {
  if constexpr (std::is_invocable_v<decltype(kFunction), Integer>) {
    std::transform(a, a + count, a, kFunction);
  } else {
    std::transform(a, a + count, b, a, kFunction);
  }
}

}  // namespace

IntegerLoop FindIntegerLoop(const std::string& name) {
  static const std::map<std::string, IntegerLoop> kLoops{
      {"abs", Loop<Abs>},
      {"add", Loop<Apply<std::plus>>},
      {"and", Loop<Apply<std::logical_and>>},
      {"around", Loop<Identity>},
      {"bitwise_and", Loop<Apply<std::bit_and>>},
      {"bitwise_not", Loop<Invert>},
      {"bitwise_or", Loop<Apply<std::bit_or>>},
      {"bitwise_xor", Loop<Apply<std::bit_xor>>},
      {"ceil", Loop<Identity>},
      {"div", Loop<Divide>},
      {"equal", Loop<Apply<std::equal_to>>},
      {"floor", Loop<Identity>},
      {"floor_divide", Loop<FloorDivide>},
      {"fmod", Loop<Remainder>},
      {"greater", Loop<Apply<std::greater>>},
      {"greater_equal", Loop<Apply<std::greater_equal>>},
      {"less", Loop<Apply<std::less>>},
      {"less_equal", Loop<Apply<std::less_equal>>},
      {"maximum", Loop<Maximum>},
      {"minimum", Loop<Minimum>},
      {"mod", Loop<Modulo>},
      {"mul", Loop<WrappingProduct>},
      {"negative", Loop<Negative>},
      {"not_equal", Loop<Apply<std::not_equal_to>>},
      {"or", Loop<Apply<std::logical_or>>},
      {"power", Loop<Power>},
      {"relu", Loop<Relu>},
      {"rint", Loop<Identity>},
      {"round", Loop<Identity>},
      {"shift_left", Loop<ShiftLeft>},
      {"shift_right", Loop<ShiftRight>},
      {"sign", Loop<Sign>},
      {"square", Loop<Square>},
      {"sub", Loop<Apply<std::minus>>},
      {"trunc", Loop<Identity>},
      {"xor", Loop<Xor>},
  };
  const auto found = kLoops.find(name);
  return found == kLoops.end() ? nullptr : found->second;
}

}  // namespace requant::kernel
