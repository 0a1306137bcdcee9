#include "graph/inference/shape_inference.h"
#include "graph/subgraphs.h"
#include "operator/common.h"
#include "operator/control/condition.h"

namespace requant {
namespace {

struct ChoiceParam : dmlc::Parameter<ChoiceParam> {
  int num_outputs;

  DMLC_DECLARE_PARAMETER(ChoiceParam) {
    DMLC_DECLARE_FIELD(num_outputs).set_default(1).describe("How many tensors a branch gives.");
  }
};
REQUANT_REGISTER_PARAMETER(ChoiceParam);

Names Numbered(const std::string& stem, const Node& node) {
  return NumberedNames(stem, node.param<ChoiceParam>().num_outputs);
}

Names InputNames(const Node& node) {
  Names names{"condition"};
  for (const char* side : {"then", "else"}) {
    for (std::string& name : Numbered(side, node)) names.push_back(std::move(name));
  }
  return names;
}

DTypes InferType(const Node& node, const DTypes& in) {
  DTypes out(in.begin() + 1, in.begin() + 1 + node.num_outputs);
  for (int index = 0; index < node.num_outputs; ++index) {
    RequireType(node, in, 1 + node.num_outputs + index, {out[index]});
  }
  return out;
}

std::vector<SubgraphPorts> TwoBranches(const Node& node) {
  return {{0, node.num_outputs}, {0, node.num_outputs}};
}

int PickBranch(const Node& /*node*/, const Tensor& condition) {
  return ConditionHolds(condition) ? 0 : 1;
}

std::vector<TensorFacts> ChoiceFacts(const Node& node, const std::vector<TensorFacts>& in) {
  const Tensor& condition = in[0].value;
  std::vector<TensorFacts> out(node.num_outputs);
  for (int index = 0; index < node.num_outputs; ++index) {
    const TensorFacts& then = in[1 + index];
    const TensorFacts& otherwise = in[1 + node.num_outputs + index];
    out[index] = !condition.has_data()       ? EitherOf(then, otherwise)
                 : ConditionHolds(condition) ? then
                                             : otherwise;
  }
  return out;
}

}  // namespace

REQUANT_REGISTER_OP(_requant_if)
    .describe("Hands on one of two lists of tensors. What only the other needs does not run.")
    .params<ChoiceParam>()
    .inputs({"condition", "then0", "else0"}, InputNames)
    .outputs({"output0"}, [](const Node& node) { return Numbered("output", node); })
    .set_attr<FInferType>(InferType)
    .set_attr<FFamily>(ControlFlow{ChoiceFacts, TwoBranches, PickBranch, nullptr});

}  // namespace requant
