// ONNX Runtime's attention operators, as its kernels for the CPU compute them.

#include <cmath>

#include "interop/onnx/import/operators/attention.h"

namespace requant::onnx {
namespace {

Edge InputIfGiven(const NodeImport& node, int input) {
  return node.has_input(input) ? node.input(input) : Edge();
}

/// For what only ONNX Runtime's kernels for GPUs, or its own search loops, have.
void RefuseFeature(bool is_used, const char* what) {
  if (!is_used) return;
  Fail(ErrorKind::kUnsupported, "{} is not supported. Export or optimize the model without it",
       what);
}

/// For a list of each sample's end, which a list of their starts may follow.
Edge KeysInSpans(NodeImport& node, const AttentionCall& call, Edge spans) {
  const Edge samples = ExtentList(node, call.queries, 0, 1);
  const Edge twice = node.EmitOnnx("Add", {samples, samples});
  const Edge ends = SliceBetween(node, spans, 0, node.Vector({0}), samples);
  const Edge rest = SliceBetween(node, JoinLists(node, {spans, ends}), 0, samples, twice);
  const Edge has_starts = node.EmitOnnx("Equal", {ExtentList(node, spans, 0), twice});
  const Edge starts = node.EmitOnnx("Where", {has_starts, rest, node.Vector({0})});
  const Edge early = call.KeysBefore(node, starts);
  return node.EmitOnnx("And", {call.KeysBefore(node, ends), node.EmitOnnx("Not", {early})});
}

/// A key that this mask hides has a number added to its score.
void ReadPaddingMask(NodeImport& node, int input, AttentionCall& call) {
  const float filter = node.attr("mask_filter_value", -10000.0F);
  if (!node.has_input(input)) return;
  const Edge mask = node.input(input);
  const int rank = node.RequireRank(mask);
  if (rank < 1 || rank > 3) {
    Fail(ErrorKind::kUnsupported, "its mask has {} axes, and only 1 to 3 are supported", rank);
  }
  Edge seen;
  if (rank == 1) {
    seen = KeysInSpans(node, call, AsList(node, mask));
  } else {
    seen = node.EmitOnnx("Greater", {mask, node.Scalar(0, node.dtype(mask))});
    seen = node.EmitOnnx("Unsqueeze", {seen, node.Vector(rank == 2 ? Ints{1, 2} : Ints{1})});
  }
  call.AddBias(node, node.EmitOnnx("Where", {seen, node.Scalar(0), node.Scalar(filter)}));
}

/// What Attention, QAttention and MultiHeadAttention share, once the past has been put in.
void ReturnAttended(NodeImport& node, AttentionCall& call, int mask, Edge bias) {
  call.ReadScale(node, true);
  if (node.flag("unidirectional")) call.attrs.emplace("right_window", 0);
  ReadPaddingMask(node, mask, call);
  if (bias != Edge()) call.AddBias(node, bias);
  node.SetOutput(0, call.Emit(node, "joined"));
}

/// Queries, keys and values from one tensor, in equal parts unless there are sizes.
Edges SplitProjections(NodeImport& node, Edge all, const Ints& sizes) {
  if (sizes.empty()) return node.EmitAll("SliceChannel", {all}, {{"axis", 2}, {"num_outputs", 3}});
  if (sizes.size() != 3) Fail("qkv_hidden_sizes must list three numbers");
  return node.EmitAll("_requant_dynamic_split", {all, node.Vector(sizes)},
                      {{"axis", 2}, {"num_outputs", 3}});
}

/// Attention with its projection. Past and present are keys and values, stacked.
void ProjectAndAttend(NodeImport& node, Edge data, Edge weight, int mask, int past, Edge bias) {
  RefuseFeature(node.flag("do_rotary"), "do_rotary");
  RefuseFeature(node.flag("past_present_share_buffer"), "past_present_share_buffer");
  node.Ignore({"rotary_embedding_dim"});
  const Edge all = node.EmitOnnx("Gemm", {data, weight, InputIfGiven(node, 2)});
  const Edges parts = SplitProjections(node, all, node.attr<Ints>("qkv_hidden_sizes", {}));
  const auto heads = node.RequireAttr<int64_t>("num_heads");
  AttentionCall call;
  call.queries = SplitHeads(node, parts[0], heads);
  call.keys = SplitHeads(node, parts[1], heads);
  call.values = SplitHeads(node, parts[2], heads);
  if (node.has_input(past)) {
    const Edges halves = node.EmitAll("SliceChannel", {node.input(past)},
                                      {{"axis", 0}, {"num_outputs", 2}, {"squeeze_axis", true}});
    call.Prepend(node, halves[0], halves[1]);
  }
  if (node.needs_output(1))
    node.SetOutput(1, node.Emit("stack", {call.keys, call.values}, {{"num_args", 2}}));
  ReturnAttended(node, call, mask, bias);
}

void ContribAttention(NodeImport& node) {
  ProjectAndAttend(node, node.input(0), node.input(1), 3, 4, InputIfGiven(node, 5));
}

void QAttention(NodeImport& node) {
  const auto dequantized = [&](int codes) {
    return node.EmitOnnx("DequantizeLinear",
                         {node.input(codes), node.input(codes + 3), InputIfGiven(node, codes + 6)},
                         {{"axis", int64_t{-1}}});
  };
  const Edge data = dequantized(0);
  ProjectAndAttend(node, data, dequantized(1), 5, 8, Edge());
}

void MultiHeadAttention(NodeImport& node) {
  RefuseFeature(node.has_input(8) || node.has_input(9), "a cache that past and present share");
  RefuseFeature(!node.has_input(1) || !node.has_input(2), "packing the keys with the values");
  const auto heads = node.RequireAttr<int64_t>("num_heads");
  Edge offset = node.Vector({0});  // In the bias.
  const auto by_heads = [&](int input) {
    Edge data = node.input(input);
    // Keys and values that come by heads are those of an earlier run, and have their bias.
    if (input > 0 && node.RequireRank(data) == 4) return data;
    if (node.has_input(3)) {
      const Edge end = node.EmitOnnx("Add", {offset, ExtentList(node, data, 2, 3)});
      data = node.Emit("broadcast_add", {data, SliceBetween(node, node.input(3), 0, offset, end)});
      offset = end;
    }
    return SplitHeads(node, data, heads);
  };
  AttentionCall call;
  call.queries = by_heads(0);
  call.keys = by_heads(1);
  call.values = by_heads(2);
  if (node.has_input(6)) call.Prepend(node, node.input(6), node.input(7));
  node.SetOutput(1, call.keys);
  node.SetOutput(2, call.values);
  ReturnAttended(node, call, 4, InputIfGiven(node, 5));
  if (node.needs_output(3)) node.SetOutput(3, call.Emit(node, "logits"));
}

/// Queries, keys and values by heads, and normalized.
void ReadGroupedHeads(NodeImport& node, AttentionCall& call) {
  const auto heads = node.RequireAttr<int64_t>("num_heads");
  const auto shared = node.RequireAttr<int64_t>("kv_num_heads");
  if (shared < 1 || heads < 1 || heads > INT32_MAX || heads % shared != 0) {
    Fail("num_heads is {}, but must be a multiple of kv_num_heads, {}", heads, shared);
  }
  if (node.has_input(1)) {
    call.queries = SplitHeads(node, node.input(0), heads);
    call.keys = SplitHeads(node, node.input(1), shared);
    call.values = SplitHeads(node, node.input(2), shared);
  } else {
    const Edges parts =
        node.EmitAll("_split_v2", {SplitHeads(node, node.input(0), heads + 2 * shared)},
                     {{"axis", 1}, {"indices", Ints{0, heads, heads + shared}}});
    call.queries = parts[0];
    call.keys = parts[1];
    call.values = parts[2];
  }
  const auto normalize = [&](Edge& data, int weight, const char* name) {
    const float epsilon = node.attr(name, node.attr("qk_norm_epsilon", 1e-6F));
    if (node.has_input(weight))
      data = node.EmitOnnx("RMSNormalization", {data, node.input(weight)}, {{"epsilon", epsilon}});
  };
  normalize(call.queries, 14, "q_norm_epsilon");
  normalize(call.keys, 15, "k_norm_epsilon");
}

/// `total` is the longest sequence with its past.
void RotateGroupedHeads(NodeImport& node, AttentionCall& call, Edge total) {
  const AttrTexts attrs{{"interleaved", node.flag("rotary_interleaved")}};
  if (!node.flag("do_rotary")) return;
  const Edge count = ExtentList(node, call.queries, 2, 3);
  const Edge steps = CountUpTo(node, count);
  const auto from = [&](Edge starts) {
    return node.EmitOnnx("Add", {node.Emit("expand_dims", {starts}, {{"axis", 1}}), steps});
  };
  Edge positions = from(call.start);
  if (node.has_input(9)) {
    // Without a past, only the very first of the positions counts.
    const Edge first = node.Emit("take", {AsList(node, node.input(9)), node.Vector({0})});
    positions = node.EmitOnnx("Where",
                              {node.EmitOnnx("Equal", {total, count}), from(first), node.input(9)});
  }
  for (Edge* data : {&call.queries, &call.keys}) {
    *data = node.Emit("_requant_rotary_embedding", {*data, positions, node.input(7), node.input(8)},
                      attrs);
  }
}

/// Each sample has its own length, and its tokens lie at the start of the cache. The cache grows
/// only if it is too short, so that the caller may also keep one of a fixed length.
void GroupQueryAttention(NodeImport& node) {
  RefuseFeature(node.has_input(12) || node.has_input(13), "a quantized cache");
  RefuseFeature(node.has_input(16), "query_seqlens");
  RefuseFeature(node.flag("sliding_window_cache"), "sliding_window_cache");
  node.Ignore({"k_quant_type", "v_quant_type", "kv_cache_bit_width"});
  AttentionCall call;
  ReadGroupedHeads(node, call);
  const Edge zero = node.Vector({0});
  const Edge total = AsList(node, node.input(6));
  const Edge lengths = node.EmitOnnx("Add", {AsList(node, node.input(5)), node.Vector({1})});
  // A prompt may be padded at its end, and is then longer than its sample.
  const Edge earlier = node.EmitOnnx("Sub", {lengths, ExtentList(node, call.queries, 2, 3)});
  call.start = node.EmitOnnx("Max", {earlier, zero});
  RotateGroupedHeads(node, call, total);
  int output = 1;
  for (Edge* data : {&call.keys, &call.values}) {
    if (node.has_input(output + 2)) {
      const Edge cache = PadUpTo(node, node.input(output + 2), 2, total);
      *data = node.Emit("_requant_update_cache", {cache, call.start, *data});
    }
    node.SetOutput(output++, *data);
    *data = SliceBetween(node, *data, 2, zero, total);
  }

  call.ReadScale(node, true);
  call.AddMask(node, call.KeysBefore(node, lengths));
  if (node.has_input(10)) call.AddBias(node, SliceBetween(node, node.input(10), 3, zero, total));
  if (node.flag("causal", true)) call.attrs.emplace("right_window", 0);
  // The window counts the query's own position. Padding may lie wholly outside it.
  if (const auto window = node.attr<int64_t>("local_window_size", -1); window > 0)
    call.attrs.insert({{"left_window", window - 1}, {"safe_softmax", true}});
  if (node.attr<int64_t>("smooth_softmax", 0) == 1) call.sinks = node.Scalar(0);
  if (node.has_input(11)) call.sinks = node.input(11);
  node.SetOutput(0, call.Emit(node, "joined"));
  if (node.attr<int64_t>("qk_output", 0) == 2 && node.needs_output(3))
    node.SetOutput(3, call.Emit(node, "shares"));
}

const ImportTable kContribAttentionImports{
    {"com.microsoft.Attention", ContribAttention},
    {"com.microsoft.QAttention", QAttention},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention},
    {"com.microsoft.GroupQueryAttention", GroupQueryAttention},
};

}  // namespace
}  // namespace requant::onnx
