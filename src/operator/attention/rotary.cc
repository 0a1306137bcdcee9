// Rotary positions: pairs of a head's elements turn by angles that follow from their position.

#include "operator/indexing/rows.h"
#include "requant/plugin/parallel.h"

namespace requant {
namespace {

struct RotaryParam : dmlc::Parameter<RotaryParam> {
  int axis;
  bool interleaved;

  DMLC_DECLARE_PARAMETER(RotaryParam) {
    DMLC_DECLARE_FIELD(axis).set_default(2).set_range(1, 2).describe(
        "The axis of the positions. The other of 1 and 2 counts heads.");
    DMLC_DECLARE_FIELD(interleaved)
        .set_default(false)
        .describe("Neighbours form a pair, and not the elements of two halves.");
  }
};
REQUANT_REGISTER_PARAMETER(RotaryParam);

Shapes RotaryShape(const Node& node, InputShapes& in) {
  const Shape data = in.symbolic(0, 4);
  const Shape positions = in.symbolic(1, 2);
  const Shape table = in.symbolic(2, 2);
  if (data.rank() != 4 || positions.rank() != 2 ||
      (MustDiffer(positions[0], 1) && MustDiffer(positions[0], data[0])) ||
      MustDiffer(positions[1], data[node.param<RotaryParam>().axis])) {
    Fail("the data {} must have four axes, and the positions {} one for each of its tokens", data,
         positions);
  }
  if (table.rank() != 2 || MustDiffer(table, in.symbolic(3, 2)) ||
      (!IsOpen(data[3]) && table[1] > data[3] / 2)) {
    Fail("cos {} and sin {} must be equal matrices, with at most one column for each pair in {}",
         table, in.symbolic(3, 2), data);
  }
  return {data};
}

DTypes RotaryTypes(const Node& node, const DTypes& in) {
  for (const int input : {0, 2, 3}) RequireType(node, in, input, {DType::kFloat32});
  RequireType(node, in, 1, {DType::kInt32, DType::kInt64});
  return {DType::kFloat32};
}

void Rotate(const OpCall& call) {
  const auto& param = call.node.param<RotaryParam>();
  const Shape& shape = call.in[0].shape();
  const int64_t width = shape[3];
  const int64_t pairs = call.in[2].shape()[1];
  int64_t* positions = ReadIndices(call);
  for (int64_t i = 0; i < call.in[1].size(); ++i)
    positions[i] = ResolveIndex(positions[i], call.in[2].shape()[0], kRaise);
  const int64_t next_sample = call.in[1].shape()[0] == 1 ? 0 : shape[param.axis];
  const int64_t next_pair = param.interleaved ? 2 : 1;
  const int64_t partner = param.interleaved ? 1 : pairs;
  if (width == 0) return;
  ParallelFor(shape.size(0, 3), GrainFor(width), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t token = param.axis == 2 ? row % shape[2] : row / shape[2] % shape[1];
      const int64_t position = positions[row / shape[2] / shape[1] * next_sample + token];
      const float* cos = call.in[2].data<float>() + position * pairs;
      const float* sin = call.in[3].data<float>() + position * pairs;
      const float* in = call.in[0].data<float>() + row * width;
      float* out = call.out[0].data<float>() + row * width;
      for (int64_t pair = 0, at = 0; pair < pairs; ++pair, at += next_pair) {
        out[at] = in[at] * cos[pair] - in[at + partner] * sin[pair];
        out[at + partner] = in[at] * sin[pair] + in[at + partner] * cos[pair];
      }
      std::copy(in + 2 * pairs, in + width, out + 2 * pairs);
    }
  });
}

}  // namespace

REQUANT_REGISTER_OP(_requant_rotary_embedding)
    .describe(
        "Turns the first pairs of each head by the angles in its position's row of cos and sin. "
        "The positions are (batch or 1, tokens).")
    .inputs({"data", "positions", "cos", "sin"})
    .params<RotaryParam>()
    .set_attr<FInferShape>(RotaryShape)
    .set_attr<FInferType>(RotaryTypes)
    .set_attr<FInputUse>(OnInput(1, InputUse::kIndices))
    .set_attr<FResourceRequest>(ScratchForIndices)
    .set_attr<FCompute>(Rotate);

}  // namespace requant
