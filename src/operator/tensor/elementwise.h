#pragma once

#include "kernel/function.h"
#include "operator/common.h"

namespace requant {

/// The function that a node applies to each element of its one input, if that is all it does.
struct FUnary {
  using Type = std::function<std::optional<kernel::Unary>(const Node&)>;
};

/// The name of the kernel::Binary that an operator applies to its two inputs.
struct FBinary {
  using Type = std::string;
};

inline std::optional<kernel::Unary> UnaryOf(const Node& node) {
  const auto* unary = AttrOf<FUnary>(node);
  return unary != nullptr ? (*unary)(node) : std::nullopt;
}

/// For Op::family: a float operator that applies `unary` to each element.
std::function<void(Op&)> UnaryOp(const FUnary::Type& unary);
/// For Op::family: and has a quantized form, by a clamp or a table.
void QuantizedByTable(Op& op);
/// That form.
Node UnaryTwin(const Node& node, const kernel::Unary& unary);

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

}  // namespace requant
