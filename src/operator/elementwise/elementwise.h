#pragma once

#include <array>

#include "kernel/elementwise/function.h"
#include "operator/common.h"

namespace requant {

/// The function that a node applies to each element of its one input, if that is all it does.
using UnaryRule = std::function<std::optional<kernel::Unary>(const Node&)>;

/// The rule of an operator with ScalarParam: the kernel::Binary that it applies to its input and
/// the scalar.
struct WithScalar {
  std::string function;
  bool scalar_comes_first;
};

/// Nothing for a quantized node.
inline std::optional<kernel::Unary> UnaryOf(const Node& node) {
  const std::optional<ElementFunction> function = ElementFunctionOf(node);
  if (!function || function->inputs != 1 || IsQuantized(node)) return std::nullopt;
  return kernel::Unary(function->name, function->alpha, function->beta);
}

/// The type in which NumPy mode combines two others. A float wins over any integer.
DType CommonType(DType a, DType b);
/// Throws unless every input is an integer or bool.
void RequireIntegers(const Node& node, const DTypes& in);

/// Finds the operator that the first name stands for, or adds it. The other names are its aliases.
inline Op& RegisterAs(const Names& names) {
  return Op::Register(names[0]).alias({names.begin() + 1, names.end()});
}

/// For Op::family: a float operator that applies `unary` to each element.
std::function<void(Op&)> UnaryOp(const UnaryRule& unary);
/// For Op::family: and has a quantized form, by a clamp or a table.
void QuantizedByTable(Op& op);
/// That form.
Node QuantizedUnary(const Node& node, const kernel::Unary& unary);

struct ScalarParam : dmlc::Parameter<ScalarParam> {
  double scalar;
  bool is_int;

  DMLC_DECLARE_PARAMETER(ScalarParam) {
    DMLC_DECLARE_FIELD(scalar).set_default(1).describe("The constant.");
    DMLC_DECLARE_FIELD(is_int).set_default(true).describe(
        "For integer data: truncates the constant. Otherwise the data becomes float.");
  }
};

/// The type in which a node's data meets its scalar.
DType TypeWithScalar(const Node& node, DType data);

/// One number, as a tensor without axes: a float32, or else an int64.
class ScalarTensor {
 public:
  ScalarTensor(double value, bool is_float) : dtype_(is_float ? DType::kFloat32 : DType::kInt64) {
    ConvertElements(&value, DType::kFloat64, bytes_.data(), dtype_, 1);
  }
  Tensor View() { return Tensor::View(bytes_.data(), dtype_, {}); }

 private:
  DType dtype_;
  alignas(int64_t) std::array<std::byte, sizeof(int64_t)> bytes_{};
};

struct ClipParam : dmlc::Parameter<ClipParam> {
  std::optional<float> a_min;
  std::optional<float> a_max;

  Bounds bounds() const;

  DMLC_DECLARE_PARAMETER(ClipParam) {
    DMLC_DECLARE_FIELD(a_min).set_default({}).describe("The lower bound.");
    DMLC_DECLARE_FIELD(a_max).set_default({}).describe("The upper bound.");
  }
};

struct FunctionParam : dmlc::Parameter<FunctionParam> {
  std::string function;

  DMLC_DECLARE_PARAMETER(FunctionParam) {
    DMLC_DECLARE_FIELD(function).describe(
        "Steps, separated by ';': each a name, its values (#0 is the input, #n the result of step "
        "n) and its constants, as in 'add #0 3;clip #1 0 6;div #2 6;mul #0 #3'.");
  }
};

inline kernel::Function FunctionOf(const Node& node) {
  return kernel::Function::Parse(node.param<FunctionParam>().function);
}

/// What a node does to each element of its one input, be that one step or several merged ones.
inline std::optional<kernel::Function> FunctionIfAny(const Node& node) {
  if (node.Is("_requant_function")) return FunctionOf(node);
  const std::optional<kernel::Unary> unary = UnaryOf(node);
  return unary ? std::optional(kernel::Function(*unary)) : std::nullopt;
}

}  // namespace requant
