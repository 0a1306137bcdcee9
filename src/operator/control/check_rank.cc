// Holds a run to a rank that a file only declares, and that its reader went by.

#include "operator/common.h"

namespace requant {
namespace {

struct CheckRankParam : dmlc::Parameter<CheckRankParam> {
  int rank;

  DMLC_DECLARE_PARAMETER(CheckRankParam) {
    DMLC_DECLARE_FIELD(rank).set_lower_bound(0).describe("How many axes the checked tensor has.");
  }
};
REQUANT_REGISTER_PARAMETER(CheckRankParam);

Shapes CheckedRankShape(const Node& node, InputShapes& in) {
  const int rank = node.param<CheckRankParam>().rank;
  if (in.known(1) && in.symbolic(1).rank() != rank) {
    Fail(
        "its input is {}, but the file was read for one of rank {}. Give the shapes of the "
        "model's inputs with {}",
        in.symbolic(1), rank, OptionName("LoadOptions::shapes"));
  }
  return {in.symbolic(0)};
}

}  // namespace

REQUANT_REGISTER_OP(_requant_check_rank)
    .describe("Hands on the data, if another tensor has this rank.")
    .params<CheckRankParam>()
    .inputs({"data", "checked"})
    .set_attr<FInferShape>(CheckedRankShape)
    .set_attr<FInferType>([](const Node&, const DTypes& in) { return DTypes{in[0]}; })
    .set_attr<FInputUse>([](const Node&, int input) {
      return input == 1 ? InputUse::kShape : InputUse::kValues;
    })
    .set_attr<FInPlace>(FirstInput)
    .set_attr<FCompute>([](const OpCall& call) {
      if (call.in[0].raw() != call.out[0].raw()) Copy(call.in[0], call.out[0]);
    });

}  // namespace requant
