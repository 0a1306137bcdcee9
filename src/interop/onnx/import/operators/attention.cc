// ONNX's own operators for attention.

#include "interop/onnx/import/operators/attention.h"

#include <array>
#include <cmath>

namespace requant::onnx {

void AttentionCall::ReadScale(NodeImport& node, bool zero_is_none) {
  const std::optional<float> scale = node.attr<float>("scale");
  if (scale && !(zero_is_none && *scale == 0)) attrs.emplace("scale", *scale);
  if (const float cap = node.attr("softcap", 0.0F); cap > 0) attrs.emplace("softcap", cap);
}

void AttentionCall::AddBias(NodeImport& node, Edge more) {
  bias = bias == Edge() ? more : node.Emit("broadcast_add", {bias, more});
}

void AttentionCall::AddMask(NodeImport& node, Edge more) {
  mask = mask == Edge() ? more : node.Emit("_npi_logical_and", {mask, more});
}

void AttentionCall::Prepend(NodeImport& node, Edge past_keys, Edge past_values) {
  past = past_keys;
  keys = node.EmitOnnx("Concat", {past_keys, keys}, {{"axis", int64_t{2}}});
  values = node.EmitOnnx("Concat", {past_values, values}, {{"axis", int64_t{2}}});
}

Edge AttentionCall::KeysBefore(NodeImport& node, Edge lengths) const {
  const Edge places = CountUpTo(node, ExtentList(node, keys, 2, 3));
  return node.Emit("_npi_less",
                   {places, node.Emit("Reshape", {lengths}, {{"shape", Ints{-1, 1, 1, 1}}})});
}

Edge AttentionCall::Emit(NodeImport& node, const char* result) const {
  Edges inputs{queries, keys, values};
  AttrTexts all = attrs;
  all.emplace("result", result);
  for (const auto& [flag, edge] : {std::pair{"use_bias", bias},
                                   {"use_mask", mask},
                                   {"use_past", past},
                                   {"use_start", start},
                                   {"use_sinks", sinks}}) {
    if (edge == Edge()) continue;
    inputs.push_back(edge);
    all.emplace(flag, true);
  }
  return node.Emit("_requant_attention", inputs, all);
}

Edge SplitHeads(NodeImport& node, Edge data, int64_t heads) {
  if (heads < 1 || heads > INT32_MAX) Fail("it has {} heads, but needs at least one", heads);
  const Edge split = node.Emit("Reshape", {data}, {{"shape", Ints{0, 0, heads, -1}}});
  return node.Emit("transpose", {split}, {{"axes", Ints{0, 2, 1, 3}}});
}

Edge PadUpTo(NodeImport& node, Edge data, int64_t axis, Edge length, Edge value) {
  const Edge own = axis == -1 ? ExtentList(node, data, -1) : ExtentList(node, data, axis, axis + 1);
  const Edge none = node.Vector({0});
  const Edge missing = node.EmitOnnx("Max", {node.EmitOnnx("Sub", {length, own}), none});
  return node.EmitOnnx("Pad", {data, JoinLists(node, {none, missing}), value, node.Vector({axis})});
}

namespace {

Edge InputByHeads(NodeImport& node, int input, std::optional<int64_t> heads) {
  if (node.RequireRank(node.input(input)) != 3) return node.input(input);
  if (!heads) Fail("with inputs of rank 3, q_num_heads and kv_num_heads must be given");
  return SplitHeads(node, node.input(input), *heads);
}

void ReadAttentionMask(NodeImport& node, AttentionCall& call) {
  Edge mask = node.input(3);
  const bool is_bool = node.dtype(mask) == DType::kBool;
  // From opset 24 on, the keys past the end of a mask are hidden.
  const int64_t length = node.usual_extent(mask, -1).value_or(0);
  if (node.has_input(6) || (length > 1 && length < node.usual_extent(call.keys, 2).value_or(0))) {
    mask = PadUpTo(node, mask, -1, ExtentList(node, call.keys, 2, 3),
                   is_bool ? Edge() : node.Scalar(-INFINITY));
  }
  is_bool ? call.AddMask(node, mask) : call.AddBias(node, mask);
}

void Attention(NodeImport& node) {
  node.Ignore({"softmax_precision"});
  AttentionCall call;
  call.queries = InputByHeads(node, 0, node.attr<int64_t>("q_num_heads"));
  const auto with_past = [&](int input) {
    Edge all = InputByHeads(node, input, node.attr<int64_t>("kv_num_heads"));
    if (node.has_input(input + 3))
      all = node.EmitOnnx("Concat", {node.input(input + 3), all}, {{"axis", int64_t{2}}});
    node.SetOutput(input, all);
    return all;
  };
  call.keys = with_past(1);
  call.values = with_past(2);
  call.ReadScale(node, false);
  if (node.has_input(3)) ReadAttentionMask(node, call);
  if (node.has_input(4)) call.past = node.input(4);
  if (node.has_input(6)) {
    if (node.has_input(4)) Fail("it takes either past_key or nonpad_kv_seqlen, and not both");
    const Edge lengths = AsList(node, node.input(6));
    call.AddMask(node, call.KeysBefore(node, lengths));
    call.start = node.EmitOnnx("Sub", {lengths, ExtentList(node, call.queries, 2, 3)});
  }
  const auto left = node.attr<int64_t>("left_window_size", -1);
  const auto right = node.attr<int64_t>("right_window_size", -1);
  call.attrs.insert({{"left_window", left},
                     {"right_window", node.flag("is_causal") ? 0 : right},
                     {"safe_softmax", node.has_input(3) || node.has_input(6) || left >= 0}});

  constexpr std::array kStages{"scores", "capped", "logits", "shares"};
  const auto stage = node.attr<int64_t>("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) Fail("qk_matmul_output_mode is {}, but must be 0 to 3", stage);
  node.SetOutput(0, call.Emit(node, node.RequireRank(node.input(0)) == 3 ? "joined" : "values"));
  if (node.needs_output(3)) node.SetOutput(3, call.Emit(node, kStages.at(stage)));
}

/// ONNX's and ONNX Runtime's form differ in how they give these.
struct RotaryInputs {
  Edge positions;
  Edge cos;
  Edge sin;
};

void ReturnRotated(NodeImport& node, RotaryInputs in) {
  const Edge data = node.input(0);
  const auto width = node.attr<int64_t>("rotary_embedding_dim", 0);
  const auto heads = node.attr<int64_t>("num_heads", 0);
  if (width < 0 || width % 2 != 0) Fail("rotary_embedding_dim is {}, but must be even", width);
  for (Edge* table : {&in.cos, &in.sin}) {
    if (width > 0)
      *table = node.Emit("slice_axis", {*table}, {{"axis", 1}, {"begin", 0}, {"end", width / 2}});
  }
  const bool is_joined = node.RequireRank(data) == 3;
  const AttrTexts attrs{{"axis", is_joined ? 1 : 2}, {"interleaved", node.flag("interleaved")}};
  if (!is_joined)
    return node.Return("_requant_rotary_embedding", {data, in.positions, in.cos, in.sin}, attrs);
  Edge split;
  if (heads > 0) {
    split = node.Emit("Reshape", {data}, {{"shape", Ints{0, 0, heads, -1}}});
  } else {
    if (width > 0)
      Fail("with rotary_embedding_dim and an input of rank 3, num_heads must be given");
    const Edge pairs = ExtentList(node, in.cos, 1, 2);
    const Edge whole = node.EmitOnnx("Add", {pairs, pairs});
    split = node.EmitOnnx("Reshape", {data, JoinLists(node, {node.Vector({0, 0, -1}), whole})});
  }
  const Edge turned =
      node.Emit("_requant_rotary_embedding", {split, in.positions, in.cos, in.sin}, attrs);
  node.Return("reshape_like", {turned, data});
}

void RotaryEmbedding(NodeImport& node) {
  if (node.has_input(3)) return ReturnRotated(node, {node.input(3), node.input(1), node.input(2)});
  // Without positions, the tables have a row for each token of each sample.
  const auto rows_of = [&](int input) {
    return node.Emit("Reshape", {node.input(input)}, {{"shape", Ints{-3, 0}}});
  };
  const Edge cos = rows_of(1);
  const Edge rows = CountUpTo(node, ExtentList(node, cos, 0, 1));
  const Edge positions = node.EmitOnnx("Reshape", {rows, ExtentList(node, node.input(1), 0, 2)});
  ReturnRotated(node, {positions, cos, rows_of(2)});
}

void ContribRotaryEmbedding(NodeImport& node) {
  if (node.flag("is_packed_batching") || node.attr("scale", 1.0F) != 1) {
    Fail(ErrorKind::kUnsupported,
         "is_packed_batching and scale are not supported. Export the model for the CPU");
  }
  Edge positions = node.input(1);
  if (node.RequireRank(positions) < 2) {  // Only the first token's.
    const int axis = node.RequireRank(node.input(0)) == 3 ? 1 : 2;
    const Edge first = AsList(node, positions);
    const Edge steps = CountUpTo(node, ExtentList(node, node.input(0), axis, axis + 1));
    positions = node.Emit("expand_dims", {node.EmitOnnx("Add", {first, steps})}, {{"axis", 0}});
  }
  ReturnRotated(node, {positions, node.input(2), node.input(3)});
}

void TensorScatter(NodeImport& node) {
  const auto mode = node.attr<std::string>("mode", "linear");
  if (mode != "linear" && mode != "circular") Fail("the mode '{}' is not supported", mode);
  node.Return("_requant_update_cache",
              {node.input(0), node.has_input(2) ? node.input(2) : node.Vector({0}), node.input(1)},
              {{"axis", node.attr<int64_t>("axis", -2)}, {"circular", mode == "circular"}});
}

const ImportTable kAttentionImports{{"Attention", Attention},
                                    {"RotaryEmbedding", RotaryEmbedding},
                                    {"com.microsoft.RotaryEmbedding", ContribRotaryEmbedding},
                                    {"TensorScatter", TensorScatter}};

}  // namespace
}  // namespace requant::onnx
