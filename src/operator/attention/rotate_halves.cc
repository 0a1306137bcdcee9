// Rotary positions as exports spell them, with a cosine and a sine for each element.

#include "kernel/attention/rotary.h"
#include "operator/attention/heads.h"

namespace requant {
namespace {

struct HalvesParam : dmlc::Parameter<HalvesParam> {
  bool positions_first;

  DMLC_DECLARE_PARAMETER(HalvesParam) {
    DMLC_DECLARE_FIELD(positions_first)
        .set_default(false)
        .describe("The data is (batch, positions, heads, width). The result never is.");
  }
};
REQUANT_REGISTER_PARAMETER(HalvesParam);

Shapes HalvesShape(const Node& node, InputShapes& in) {
  const Shape data = ByHeads(in.symbolic(0, 4), node.param<HalvesParam>().positions_first);
  const Shape cos = ByHeads(in.symbolic(1));
  const Shape sin = ByHeads(in.symbolic(2));
  if (LeavesRemainder(data[3], 2)) Fail("the data {} must have an even width", data);
  return {BroadcastShapes(BroadcastShapes(data, cos), sin)};
}

void RotateHalves(const OpCall& call) {
  const Shape& shape = call.out[0].shape();
  const int64_t heads = shape[1];
  kernel::RotateHalves(
      {shape[0], heads, shape[2], shape[3],
       RowsByHeads<const float>(call.in[0], heads, call.node.param<HalvesParam>().positions_first),
       RowsByHeads<const float>(call.in[1], heads), RowsByHeads<const float>(call.in[2], heads),
       RowsByHeads<float>(call.out[0], heads)});
}

}  // namespace

REQUANT_REGISTER_OP(_requant_rotate_halves)
    .describe(
        "data * cos + (-second half, first half) * sin, on (batch, heads, positions, width). The "
        "three broadcast.")
    .inputs({"data", "cos", "sin"})
    .params<HalvesParam>()
    .set_attr<FInferShape>(HalvesShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FCompute>(RotateHalves);

}  // namespace requant
