// Reading and writing at indices, and finding them.

#include <algorithm>

#include "core/dtype.h"
#include "interop/onnx/import/operators/lists.h"

namespace requant::onnx {
namespace {

AttrTexts Along(int64_t axis) { return {{"axis", axis}, {"mode", "raise"}}; }

void Gather(NodeImport& node) {
  const auto axis = node.attr<int64_t>("axis", 0);
  const Edge data = node.input(0);
  const bool may_embed = (axis == 0 || axis == -2) && node.dtype(data) == DType::kFloat32 &&
                         !node.is_constant(node.input(1));
  // Codes tell the shape without becoming floats.
  const Node& source = node.producer(data);
  const bool has_codes = source.Is("_requant_dequantize_linear") && node.is_constant(data);
  const Edge stored = has_codes ? source.inputs[0] : data;
  const std::optional<Tensor> table = may_embed ? node.constant(stored) : std::nullopt;
  if (!table || table->shape().rank() != 2 || table->size() == 0) {
    return node.Return("take", node.inputs(), Along(axis));
  }
  // Embedding alone would take the nearest row for a negative index, or one that is too large.
  const Shape& shape = table->shape();
  const Edge rows = node.Emit("_requant_resolve_indices", {node.input(1)}, {{"extent", shape[0]}});
  node.Return("Embedding", {rows, data}, {{"input_dim", shape[0]}, {"output_dim", shape[1]}});
}

void GatherElements(NodeImport& node) {
  node.Return("_requant_gather_elements", node.inputs(), Along(node.attr<int64_t>("axis", 0)));
}

void GatherND(NodeImport& node) {
  node.Return("_requant_gather_nd", node.inputs(),
              {{"batch_dims", node.attr<int64_t>("batch_dims", 0)}});
}

void Scatter(NodeImport& node, const std::string& op, AttrTexts attrs) {
  const auto reduction = node.attr<std::string>("reduction", "none");
  attrs.emplace("reduction", reduction == "mean" ? "add" : reduction);
  if (reduction != "mean") return node.Return(op, node.inputs(), attrs);
  const auto ones_like = [&](int input) { return node.Emit("ones_like", {node.input(input)}); };
  const Edge counts = node.Emit(op, {ones_like(0), node.input(1), ones_like(2)}, attrs);
  Edge sums = node.Emit(op, node.inputs(), attrs);
  if (!IsFloating(node.dtype(sums))) {  // Whole numbers round down, and not towards zero.
    sums = node.EmitOnnx("Sub", {sums, node.EmitOnnx("Mod", {sums, counts})});
  }
  node.SetOutput(0, node.EmitOnnx("Div", {sums, counts}));
}

void ScatterElements(NodeImport& node) {
  Scatter(node, "_requant_scatter_elements", {{"axis", node.attr<int64_t>("axis", 0)}});
}

void ScatterND(NodeImport& node) { Scatter(node, "_requant_scatter_nd", {}); }

void OneHot(NodeImport& node) {
  node.Return("_requant_dynamic_one_hot", node.inputs(),
              {{"axis", node.attr<int64_t>("axis", -1)}});
}

void Trilu(NodeImport& node) {
  const std::string name = node.flag("upper", true) ? "triu" : "tril";
  const std::optional<Ints> k = node.has_input(1) ? node.constant_ints(1) : Ints{0};
  if (!k || k->size() != 1) return node.Return("_requant_dynamic_" + name, node.inputs());
  node.Return("_npi_" + name, {node.input(0)},
              {{"k", std::clamp<int64_t>(k->front(), INT32_MIN, INT32_MAX)}});
}

/// A run pauses for the count alone, so that one plan serves all data that has it.
Edge IndicesOfNonzero(NodeImport& node, Edge data) {
  const Edges padded = node.EmitAll("_requant_padded_nonzero", {data});
  return node.Emit("_requant_dynamic_slice",
                   {padded[0], node.Vector({0}), padded[1], node.Vector({1}), node.Vector({})});
}

void NonZero(NodeImport& node) { node.SetOutput(0, IndicesOfNonzero(node, node.input(0))); }

void Compress(NodeImport& node) {
  const std::optional<int64_t> axis = node.attr<int64_t>("axis");
  const Edge data = axis ? node.input(0) : node.Emit("Reshape", {node.input(0)}, {{"shape", -1}});
  const Edge indices =
      node.Emit("_np_squeeze", {IndicesOfNonzero(node, node.input(1))}, {{"axis", 0}});
  node.Return("take", {data, indices}, Along(axis.value_or(0)));
}

void Unique(NodeImport& node) {
  const std::optional<int64_t> axis = node.attr<int64_t>("axis");
  const Edge data = axis ? node.input(0) : node.Emit("Reshape", {node.input(0)}, {{"shape", -1}});
  const Edge slices =
      axis.value_or(0) == 0
          ? data
          : node.Emit("_np_moveaxis", {data}, {{"source", Ints{*axis}}, {"destination", Ints{0}}});
  const Edges padded =
      node.EmitAll("_requant_padded_unique", {slices}, {{"sorted", node.flag("sorted", true)}});
  const auto found = [&](Edge list) {
    return SliceBetween(node, list, 0, node.Vector({0}), padded[3]);
  };
  const Edge places = found(padded[0]);
  node.Return("take", {data, places}, Along(axis.value_or(0)));
  node.SetOutput(1, places);
  node.SetOutput(2, padded[1]);
  node.SetOutput(3, found(padded[2]));
}

void ReverseSequence(NodeImport& node) {
  const auto time_axis = node.attr<int64_t>("time_axis", 0);
  if (node.attr<int64_t>("batch_axis", 1) == time_axis) Fail("time_axis and batch_axis are equal");
  node.Return("SequenceReverse", node.inputs(),
              {{"use_sequence_length", true}, {"axis", time_axis}});
}

const ImportTable kIndexingImports{{"Gather", Gather},
                                   {"GatherElements", GatherElements},
                                   {"GatherND", GatherND},
                                   {"Scatter", ScatterElements},
                                   {"ScatterElements", ScatterElements},
                                   {"ScatterND", ScatterND},
                                   {"OneHot", OneHot},
                                   {"Trilu", Trilu},
                                   {"NonZero", NonZero},
                                   {"Compress", Compress},
                                   {"Unique", Unique},
                                   {"ReverseSequence", ReverseSequence}};

}  // namespace
}  // namespace requant::onnx
