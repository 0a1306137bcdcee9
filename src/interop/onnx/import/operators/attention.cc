// Attention, taken apart into products and a softmax. Tensors are (batch, heads, positions, width).

#include <cmath>

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

/// The extents of the axes [first, last), as a list.
Edge Extents(NodeImport& node, Edge data, int64_t first, int64_t last) {
  return node.EmitOnnx("Shape", {data}, {{"start", first}, {"end", last}});
}

Edge Reshaped(NodeImport& node, Edge data, const Edges& lists) {
  return node.EmitOnnx("Reshape", {data, node.EmitOnnx("Concat", lists, {{"axis", int64_t{0}}})});
}

Edge SwapHeadsAndPositions(NodeImport& node, Edge data) {
  return node.Emit("transpose", {data}, {{"axes", Ints{0, 2, 1, 3}}});
}

Edge ByHeads(NodeImport& node, int input, std::optional<int64_t> heads) {
  if (node.RequireRank(node.input(input)) != 3) return node.input(input);
  if (!heads) Fail("with inputs of rank 3, q_num_heads and kv_num_heads must be given");
  return SwapHeadsAndPositions(
      node, node.Emit("Reshape", {node.input(input)}, {{"shape", Ints{0, 0, *heads, -1}}}));
}

/// Several heads of `left` may share each of `right`.
Edge Multiply(NodeImport& node, Edge left, Edge right) {
  const Edge rest = node.Vector({-1});
  const Edge grouped =
      Reshaped(node, left, {Extents(node, right, 0, 2), rest, Extents(node, left, 3, 4)});
  return Reshaped(node, node.Emit("_requant_matmul", {grouped, right}),
                  {Extents(node, left, 0, 3), rest});
}

Edge Positions(NodeImport& node, Edge data) {
  const Edge count = node.EmitOnnx("Squeeze", {Extents(node, data, 2, 3)});
  return node.EmitOnnx("Range",
                       {node.Scalar(0, DType::kInt64), count, node.Scalar(1, DType::kInt64)});
}

Edge KeepOnly(NodeImport& node, Edge kept, Edge scores) {
  return node.EmitOnnx("Where", {kept, scores, node.Scalar(-INFINITY)});
}

Edge Masked(NodeImport& node, Edge scores, Edge queries, Edge keys) {
  if (node.has_input(3)) {
    const Edge mask = node.input(3);
    scores = node.dtype(mask) == DType::kBool ? KeepOnly(node, mask, scores)
                                              : node.EmitOnnx("Add", {scores, mask});
  }
  if (!node.flag("is_causal")) return scores;
  Edge last = node.Emit("expand_dims", {Positions(node, queries)}, {{"axis", 1}});
  if (node.has_input(4)) last = node.EmitOnnx("Add", {last, Extents(node, node.input(4), 2, 3)});
  return KeepOnly(node, node.EmitOnnx("LessOrEqual", {Positions(node, keys), last}), scores);
}

void Attention(NodeImport& node) {
  if (node.has_input(6) || node.attr<int64_t>("left_window_size", -1) != -1 ||
      node.attr<int64_t>("right_window_size", -1) != -1) {
    Fail("windows and nonpad_kv_seqlen are not supported. Export the model with a mask instead");
  }
  node.Ignore({"softmax_precision"});
  const auto kv_heads = node.attr<int64_t>("kv_num_heads");
  const Edge queries = ByHeads(node, 0, node.attr<int64_t>("q_num_heads"));
  const auto with_past = [&](int input) {
    Edge all = ByHeads(node, input, kv_heads);
    if (node.has_input(input + 3))
      all = node.EmitOnnx("Concat", {node.input(input + 3), all}, {{"axis", int64_t{2}}});
    node.SetOutput(input, all);
    return all;
  };
  const Edge keys = with_past(1);
  const Edge values = with_past(2);

  const std::optional<float> scale = node.attr<float>("scale");
  const Edge scaled = scale ? node.Emit("_mul_scalar", {queries}, {{"scalar", *scale}})
                            : node.Emit("_contrib_div_sqrt_dim", {queries});
  Edges stages{
      Multiply(node, scaled, node.Emit("transpose", {keys}, {{"axes", Ints{0, 1, 3, 2}}}))};
  stages.push_back(stages.back());
  if (const float cap = node.attr("softcap", 0.0F); cap > 0) {
    const Edge bent = node.Emit("tanh", {node.Emit("_div_scalar", {stages[0]}, {{"scalar", cap}})});
    stages.back() = node.Emit("_mul_scalar", {bent}, {{"scalar", cap}});
  }
  stages.push_back(Masked(node, stages.back(), queries, keys));
  Edge shares = node.Emit("softmax", {stages.back()});
  // A query from which every key is hidden gives zeros.
  if (node.has_input(3))
    shares = node.EmitOnnx("Where", {node.EmitOnnx("IsNaN", {shares}), node.Scalar(0), shares});
  stages.push_back(shares);
  const auto stage = node.attr<int64_t>("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) Fail("qk_matmul_output_mode is {}, but must be 0 to 3", stage);
  node.SetOutput(3, stages[stage]);

  Edge result = Multiply(node, shares, values);
  if (node.RequireRank(node.input(0)) == 3) {
    result =
        node.Emit("Reshape", {SwapHeadsAndPositions(node, result)}, {{"shape", Ints{0, 0, -1}}});
  }
  node.SetOutput(0, result);
}

const ImportTable kAttentionImports{{"Attention", Attention}};

}  // namespace
}  // namespace requant::onnx
