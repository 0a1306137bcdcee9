// Unfuse leaves "dequantize, float nodes, quantize". Here each product takes the codes instead, and
// each rounding takes the product's sums, with the add and the clamp that lie between.

#include <set>

#include "format/symbol/int8/stock_files.h"
#include "graph/node_error.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/nearest_codes.h"
#include "graph_pass/quantize/quantized_builder.h"
#include "operator/nn/weight_matrix.h"
#include "operator/quantization/output_param.h"
#include "requant/plugin/op_attrs.h"

namespace requant::mxnet {
namespace {

/// Nothing unless the tensor comes from codes.
std::optional<QuantizedEdge> CodesOf(const Rewriter& rewriter, Edge real) {
  const Node& producer = rewriter.producer(real);
  if (!producer.Is("_contrib_dequantize")) return std::nullopt;
  return QuantizedOperand(producer, 0);
}

/// Rounds a row again where another range has less error. The first that is tried is MXNet's, whose
/// top lies half a step past the last code. Only a short row has much to gain from more of them.
void RefineRow(const float* values, int64_t count, int64_t row, const Rounded& rounded) {
  const Quantized codes{rounded.codes, rounded.min, rounded.max};
  const double top = codes.range(row).max;
  double least_error = INFINITY;
  for (int64_t trial = 0; trial < std::clamp<int64_t>(512 / count, 2, 16); ++trial) {
    const Range range =
        SymmetricRange(top / (127.5 - 0.5 * static_cast<double>(trial)), DType::kInt8);
    const Encoding encoding = EncodingOf(range, DType::kInt8);
    double error = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double miss = values[i] - DequantizeValue(QuantizeValue(values[i], encoding), encoding);
      error += miss * miss;
    }
    if (error >= least_error) continue;
    least_error = error;
    codes.SetRange(range, row);
  }
  const Encoding encoding = codes.encoding(row);
  std::transform(values, values + count, rounded.codes.data<int8_t>() + row * count,
                 [&](float value) { return static_cast<int8_t>(QuantizeValue(value, encoding)); });
}

/// Without the pair bound, which would be coarser than MXNet's own rounding.
Rounded RoundWeight(const Node& layer, const Tensor& weight) {
  const WeightMatrix matrix(weight.shape(), WeightInfoOf(layer));
  const Tensor rows = weight.Reshaped({matrix.rows(), matrix.cols()});
  const Rounded rounded = RoundToNearest(rows, {}, 0, {});
  ParallelFor(matrix.rows(), GrainFor(matrix.cols()), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      RefineRow(rows.data<float>() + row * matrix.cols(), matrix.cols(), row, rounded);
    }
  });
  return {rounded.codes.Reshaped(weight.shape()), rounded.min.Reshaped(matrix.RangeShape()),
          rounded.max.Reshaped(matrix.RangeShape())};
}

/// Nothing unless the input is a parameter. One without values gives codes without values.
std::optional<QuantizedEdge> RoundParameter(const Graph& graph, Rewriter& rewriter,
                                            const Node& layer, size_t input) {
  const Node& source = graph.producer(layer.inputs[input]);
  if (!source.is_parameter) return std::nullopt;
  const bool is_weight = input == 1;
  const std::string name = source.name + "_quantize";
  if (!source.is_constant()) {
    Node codes = Node::Input(name, is_weight ? DType::kInt8 : DType::kInt32, source.shape);
    Node end = Node::Input(name + "_range", DType::kFloat32);
    codes.is_parameter = end.is_parameter = true;
    return QuantizedEdge{rewriter.Add(codes), rewriter.Add(end), rewriter.Add(end)};
  }
  RequireFinite(source.value, is_weight ? "weight" : "bias");
  const Rounded rounded =
      is_weight ? RoundWeight(layer, source.value) : RoundBias(source.value.ToVector<float>());
  return AddQuantizedParameter(rewriter, name, rounded.codes, rounded.min, rounded.max);
}

Rewriter::Replacement MultiplyCodes(const Graph& graph, Rewriter& rewriter, const Node& product) {
  const bool is_layer = AttrOf<FWeights>(product) != nullptr;
  std::vector<Operand> operands;
  for (size_t input = 0; input < product.inputs.size(); ++input) {
    const std::optional<QuantizedEdge> codes =
        is_layer && input > 0 ? RoundParameter(graph, rewriter, product, input)
                              : CodesOf(rewriter, rewriter.Map(product.inputs[input]));
    if (codes) {
      operands.emplace_back(*codes);
      continue;
    }
    if (is_layer) return std::nullopt;
    // Attention splits and scales its inputs first, so its products round their own operands.
    Node quantized_op = (*AttrOf<FByRowsOp>(product))(product).value();
    quantized_op.inputs = rewriter.Map(product.inputs);
    return rewriter.AddAll(quantized_op);
  }
  const Node quantized_op = (*AttrOf<FQuantizedOp>(product))(product).value();
  const QuantizedEdge sums =
      QuantizedEdge::ResultIn(AddQuantizedNode(rewriter, quantized_op, operands));
  return std::vector{AddDequantize(rewriter, product.name, sums)};
}

Rewriter::Replacement RoundSums(Rewriter& rewriter, const Node& quantizer) {
  const bool is_calibrated = CalibratedRange(quantizer).has_value();
  Edge real = rewriter.Map(quantizer.inputs[0]);
  const Node last = rewriter.producer(real);
  std::optional<Node> clamp;
  if (is_calibrated && ClampOf(last).has_value() && AttrOf<FQuantizedOp>(last) != nullptr) {
    clamp = (*AttrOf<FQuantizedOp>(last))(last);
    if (!clamp || !ClampOf(*clamp)) return std::nullopt;
    real = last.inputs[0];
  }
  const Node source = rewriter.producer(real);
  const bool adds = is_calibrated && IsAdd(source);
  std::vector<Operand> terms;
  for (const Edge term : adds ? source.inputs : std::vector{real}) {
    const std::optional<QuantizedEdge> codes = CodesOf(rewriter, term);
    if (!codes) return std::nullopt;
    terms.emplace_back(*codes);
  }
  std::vector<Edge> rounded =
      rewriter.AddAll(Node::Call(adds ? "_contrib_quantized_elemwise_add" : "_contrib_requantize",
                                 quantizer.name, quantizer.attrs, InputsFor(terms)));
  if (!clamp) return rounded;
  return AddQuantizedNode(rewriter, *clamp, {QuantizedEdge::ResultIn(rounded)});
}

/// MXNet rounds a convolution's result even if it goes straight to float. We only cut it off.
Edge CutOff(Rewriter& rewriter, const Node& quantizer, const std::string& name) {
  const Edge real = rewriter.Map(quantizer.inputs[0]);
  const std::optional<Range> range = CalibratedRange(quantizer);
  if (!range) return real;
  return rewriter.Call("clip", name, {real},
                       {{"a_min", FieldText(range->min)}, {"a_max", FieldText(range->max)}});
}

}  // namespace

Graph RestoreInt8(Graph graph, const std::set<std::string>& int8_nodes) {
  const auto was_fused = [&](const Node& node) {
    return int8_nodes.count(node.name) != 0 && AttrOf<FRecurrentWeights>(node) == nullptr;
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), was_fused)) return graph;
  graph = FoldBatchNorm(SpellOut(DropIdentities(graph)));
  const Readers readers(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    if (int8_nodes.count(node.name) == 0) {
      if (!node.Is("_contrib_dequantize") || readers.Sole(node.inputs[0]) != id)
        return std::nullopt;
      const Node& source = graph.producer(node.inputs[0]);
      if (!source.Is("_contrib_quantize_v2") || int8_nodes.count(source.name) == 0)
        return std::nullopt;
      return std::vector{CutOff(rewriter, source, node.name)};
    }
    return AtNode(node, [&]() -> Rewriter::Replacement {
      if (node.Is("_contrib_quantize_v2")) return RoundSums(rewriter, node);
      const bool is_product =
          node.Is("Convolution") || node.Is("FullyConnected") || node.Is("batch_dot");
      return is_product ? MultiplyCodes(graph, rewriter, node) : std::nullopt;
    });
  });
}

}  // namespace requant::mxnet
