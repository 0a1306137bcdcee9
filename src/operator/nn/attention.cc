// MXNet's operators for attention. Their projections are (time, batch, heads * parts * width),
// where the parts are queries, keys and values, or only some of those.

#include <cmath>

#include "kernel/elementwise/elementwise.h"
#include "operator/common.h"

namespace requant {
namespace {

struct HeadsParam : dmlc::Parameter<HeadsParam> {
  int heads;

  DMLC_DECLARE_PARAMETER(HeadsParam) {
    DMLC_DECLARE_FIELD(heads).set_lower_bound(1).describe("The number of attention heads.");
  }
};
REQUANT_REGISTER_PARAMETER(HeadsParam);

/// One of the `parts` that an input interleaves.
struct Part {
  int input;
  int index;
  int parts;
};

/// (batch * heads, time, width)
Shape ShapeOf(const Node& node, const InputShapes& in, Part part) {
  const Shape& shape = in[part.input];
  const int64_t heads = node.param<HeadsParam>().heads;
  if (shape.rank() != 3 || shape[2] % (heads * part.parts) != 0) {
    Fail("{} is {}, but must be (time, batch, {} * width)", node.op->InputNames(node)[part.input],
         shape, heads * part.parts);
  }
  return {shape[1] * heads, shape[0], shape[2] / heads / part.parts};
}

Edge Extract(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs, Part part,
             const std::string& what) {
  const std::string name = node.name + "_" + what;
  Edge edge = graph.Call(
      "Reshape", name + "_split", {inputs[part.input]},
      {{"shape", Format("(0, 0, {}, {}, -1)", node.param<HeadsParam>().heads, part.parts)}});
  edge = graph.Call(
      "slice_axis", name + "_slice", {edge},
      {{"axis", "3"}, {"begin", FieldText(part.index)}, {"end", FieldText(part.index + 1)}});
  edge = graph.Call("Reshape", name + "_heads", {edge}, {{"shape", "(0, -3, -3)"}});
  return graph.Call("transpose", name, {edge}, {{"axes", "(1, 0, 2)"}});
}

void Interleaved(Op& op) { op.params<HeadsParam>().set_attr<FInferType>(FloatTypes); }

std::function<void(Op&)> Scores(Part queries, Part keys) {
  const auto infer_shape = [=](const Node& node, InputShapes& in) {
    const Shape q = ShapeOf(node, in, queries);
    const Shape k = ShapeOf(node, in, keys);
    if (q[0] != k[0] || q[2] != k[2]) Fail("the heads of queries {} and keys {} do not fit", q, k);
    return Shapes{{q[0], q[1], k[1]}};
  };
  const auto spell = [=](GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
    const Edge q = graph.Call("_contrib_div_sqrt_dim", node.name + "_scaled",
                              {Extract(graph, node, inputs, queries, "queries")});
    return graph.Call("batch_dot", node.name, {q, Extract(graph, node, inputs, keys, "keys")},
                      {{"transpose_b", "True"}});
  };
  return [=](Op& op) {
    op.describe("Each head's queries times its keys, over the root of their width.")
        .family(Interleaved)
        .set_attr<FInferShape>(infer_shape)
        .family(ShorthandFor(spell));
  };
}

std::function<void(Op&)> WeightedValues(Part values) {
  const auto infer_shape = [=](const Node& node, InputShapes& in) {
    const Shape v = ShapeOf(node, in, values);
    in.Expect(1, {v[0], in[1].rank() == 3 ? in[1][1] : v[1], v[1]});
    return Shapes{{in[1][1], in[0][1], in[0][2] / values.parts}};
  };
  const auto spell = [=](GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
    Edge edge = graph.Call("batch_dot", node.name,
                           {inputs[1], Extract(graph, node, inputs, values, "values")});
    edge = graph.Call("transpose", node.name + "_by_time", {edge}, {{"axes", "(1, 0, 2)"}});
    edge = graph.Call("Reshape", node.name + "_by_sample", {edge},
                      {{"shape", Format("(0, -4, -1, {}, 0)", node.param<HeadsParam>().heads)}});
    return graph.Call("Reshape", node.name + "_joined", {edge}, {{"shape", "(0, 0, -3)"}});
  };
  return [=](Op& op) {
    op.describe("Each head's attention times its values, as (time, batch, heads * width).")
        .family(Interleaved)
        .set_attr<FInferShape>(infer_shape)
        .family(ShorthandFor(spell));
  };
}

void DivideBySqrtDim(const OpCall& call) {
  const Shape& shape = call.in[0].shape();
  const auto width = static_cast<float>(shape[ResolveAxis(-1, shape)]);
  kernel::Unary("div", std::sqrt(width)).Apply(call.in[0], call.out[0]);
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_interleaved_matmul_selfatt_qk)
    .inputs({"queries_keys_values"})
    .family(Scores({0, 0, 3}, {0, 1, 3}));

REQUANT_REGISTER_OP(_contrib_interleaved_matmul_selfatt_valatt)
    .inputs({"queries_keys_values", "attention"})
    .family(WeightedValues({0, 2, 3}));

REQUANT_REGISTER_OP(_contrib_interleaved_matmul_encdec_qk)
    .inputs({"queries", "keys_values"})
    .family(Scores({0, 0, 1}, {1, 0, 2}));

REQUANT_REGISTER_OP(_contrib_interleaved_matmul_encdec_valatt)
    .inputs({"keys_values", "attention"})
    .family(WeightedValues({0, 1, 2}));

REQUANT_REGISTER_OP(_contrib_div_sqrt_dim)
    .describe("Divides by the square root of the last extent.")
    .set_attr<FInferShape>(FirstShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FCompute>(DivideBySqrtDim)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FInPlace>(FirstInput);

}  // namespace requant
