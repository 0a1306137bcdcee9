// Weights in groups, as MatMulNBits and GatherBlockQuantized, or as a blocked DequantizeLinear.

#include "interop/onnx/export/grouped.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/forward.h"
#include "graph/node_error.h"
#include "graph/rewrite.h"
#include "interop/onnx/export/translation.h"
#include "interop/onnx/file/nibbles.h"
#include "operator/quantization/grouped.h"
#include "requant/plugin/op_attrs.h"

namespace requant::onnx {
namespace {

kernel::GroupedRows UnpackedRowsOf(const Graph& graph, const Node& node) {
  const std::optional<kernel::GroupedWeights> weights = GroupedWeightsOf(graph, node);
  if (!weights) Fail("its weight and its grids must be parameters that fit its attributes");
  return weights->Unpack();
}

/// Without data unless each zero point is one of the codes.
Tensor ZeroPointCodes(const kernel::GroupedRows& rows) {
  const auto top = static_cast<float>((1 << rows.shape.bits) - 1);
  const auto is_code = [&](float zero) {
    return zero >= 0 && zero <= top && zero == std::trunc(zero);
  };
  if (!std::all_of(rows.zero_points.begin(), rows.zero_points.end(), is_code)) return {};
  return Tensor({rows.shape.rows, rows.shape.groups()}, rows.zero_points).As(DType::kUint8);
}

/// The constants of the two operators. A table and its tied layer get the same ones.
struct BlockedConstants {
  BlockedConstants(Translation& t, bool takes_float_zero_points) {
    const kernel::GroupedRows rows = UnpackedRowsOf(t.graph(), t.node);
    shape = rows.shape;
    const Shape grids{shape.rows, shape.groups()};
    codes = t.Constant(PackCodes(rows.codes.data(), shape.rows, shape.padded_cols(), shape.bits)
                           .Reshaped({shape.rows, shape.groups(), shape.group * shape.bits / 8}));
    scales = t.Constant(Tensor(grids, rows.scales));
    const auto is_middle = [&](float zero) {
      return zero == static_cast<float>(shape.middle_code());
    };
    if (std::all_of(rows.zero_points.begin(), rows.zero_points.end(), is_middle)) return;
    if (const Tensor whole = ZeroPointCodes(rows); whole.has_data()) {
      zero_points = t.Constant(PackCodes(whole.data<uint8_t>(), grids[0], grids[1], shape.bits));
    } else if (takes_float_zero_points) {
      zero_points = t.Constant(Tensor(grids, rows.zero_points));
    } else {
      Fail("its zero points are no codes, which GatherBlockQuantized does not allow");
    }
  }

  Attributes attributes() const {
    return {{"bits", int64_t{shape.bits}}, {"block_size", int64_t{shape.group}}};
  }

  kernel::GroupShape shape;
  Value codes;
  Value scales;
  Value zero_points;  ///< Empty where all are the middle code.
};

Values WithoutLastGaps(Values inputs) {
  while (inputs.back().empty()) inputs.pop_back();
  return inputs;
}

Values AsMatMulNBits(Translation& t) {
  constexpr int64_t kInt8Data = 4;
  const BlockedConstants weights(t, true);
  const WeightInfo info = WeightInfoOf(t.node);
  const bool is_matrix = t.known_shape(0) && t.rank(0) == 2;
  const Value data = info.result_rank && !is_matrix ? t.Emit("Flatten", {t.input(0)}) : t.input(0);
  Attributes attributes = weights.attributes();
  attributes["N"] = weights.shape.rows;
  attributes["K"] = weights.shape.cols;
  attributes["accuracy_level"] = kInt8Data;
  return {t.Emit("com.microsoft.MatMulNBits",
                 WithoutLastGaps({data, weights.codes, weights.scales, weights.zero_points, "",
                                  info.has_bias ? t.input(2) : ""}),
                 attributes)};
}

Values AsGatherBlockQuantized(Translation& t) {
  const BlockedConstants table(t, false);
  const Value rows =
      t.Emit("Clip", {t.InputAs(0, DType::kInt64), t.Scalar(0, DType::kInt64),
                      t.Scalar(static_cast<double>(table.shape.rows - 1), DType::kInt64)});
  const Value padded = t.Emit(
      "com.microsoft.GatherBlockQuantized",
      WithoutLastGaps({t.Reshape(table.codes, {0, -1}), rows, table.scales, table.zero_points}),
      table.attributes());
  if (table.shape.cols == table.shape.padded_cols()) return {padded};
  return {t.Slice(padded, -1, 0, table.shape.cols)};
}

/// The float matrix, with its blocks along `axis`.
Edge AddBlocked(Rewriter& rewriter, const std::string& stem, const kernel::GroupedRows& rows,
                int axis) {
  const kernel::GroupShape& shape = rows.shape;
  const Tensor zero_points = ZeroPointCodes(rows);
  if (!zero_points.has_data()) {
    Fail("its zero points are no codes, which DequantizeLinear does not allow");
  }
  Tensor codes(DType::kUint8, {shape.rows, shape.cols});
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::copy_n(&rows.codes[row * shape.padded_cols()], shape.cols,
                codes.data<uint8_t>() + row * shape.cols);
  }
  const auto add = [&](const char* ending, const Tensor& matrix) {
    return rewriter.Parameter(
        stem + ending,
        axis == 1 ? matrix : Evaluate(Node::Call("transpose", stem, {}), {matrix})[0]);
  };
  return rewriter.Call(
      "_requant_dequantize_linear", stem,
      {add("_codes", codes), add("_scales", Tensor({shape.rows, shape.groups()}, rows.scales)),
       add("_zero_points", zero_points)},
      {{"axis", std::to_string(axis)}, {"block_size", std::to_string(shape.group)}});
}

}  // namespace

Graph WithBlockedWeightsAsRead(const Graph& graph, const Metadata& metadata) {
  const auto& sources = metadata.onnx_operators;
  if (metadata.target || sources.empty() ||
      sources.count("MatMulNBits") + sources.count("GatherBlockQuantized") > 0 ||
      std::none_of(graph.nodes.begin(), graph.nodes.end(), IsGrouped)) {
    return graph;
  }
  using Matrix = std::pair<Edge, Edge>;
  // A layer's matrix lies as MatMul takes it, unless an embedding reads it too.
  std::map<Matrix, int> axes;
  for (const Node& node : graph.nodes) {
    if (!IsGrouped(node)) continue;
    axes[{node.inputs[1], node.inputs.back()}] |= AttrOf<FWeights>(node) == nullptr ? 1 : 0;
  }
  std::map<Matrix, Edge> added;
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (!IsGrouped(node)) return std::nullopt;
    const Matrix matrix{node.inputs[1], node.inputs.back()};
    const int axis = axes.at(matrix);
    if (added.count(matrix) == 0) {
      added[matrix] = AtNode(node, [&] {
        return AddBlocked(rewriter, node.name + "_weight", UnpackedRowsOf(graph, node), axis);
      });
    }
    Node form = FloatFormOf(node)[0];
    form.inputs = rewriter.Map(node.inputs);
    form.inputs.pop_back();
    form.inputs[1] = added.at(matrix);
    if (axis == 1) return rewriter.AddAll(std::move(form));
    Edge data = form.inputs[0];
    if (WeightInfoOf(node).result_rank)
      data = rewriter.Call("Flatten", node.name + "_rows", {data});
    const Edge product = rewriter.Call("_requant_matmul", node.name, {data, form.inputs[1]});
    if (form.inputs.size() == 2) return std::vector{product};
    return std::vector{
        rewriter.Call("broadcast_add", node.name + "_add", {product, form.inputs[2]})};
  });
}

REQUANT_EXPORT({"_requant_grouped_fully_connected", AsMatMulNBits},
               {"_requant_grouped_embedding", AsGatherBlockQuantized});

}  // namespace requant::onnx
