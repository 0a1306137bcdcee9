// Like QuantizeGraph, this learns all about operators from the registry.

#include "graph_pass/quantize/lower_linear.h"

#include <algorithm>

#include "graph_pass/passes.h"
#include "graph_pass/quantize/linear_graph.h"
#include "graph_pass/quantize/quantized_builder.h"
#include "operator/quantization/linear.h"
#include "operator/quantization/output_param.h"

namespace requant {
namespace {

using Edges = std::vector<Edge>;
using Replacement = Rewriter::Replacement;

Attrs RoundingTo(Grid grid) {
  const Range range = RangeOfLinear(grid.scale, grid.zero_point, DType::kUint8);
  return {{"out_type", "uint8"},
          {"min_calib_range", FieldText(range.min)},
          {"max_calib_range", FieldText(range.max)}};
}

Tensor Number(double value, DType dtype = DType::kFloat32) {
  return Tensor({1}, std::vector{value}).As(dtype);
}

class Lowering {
 public:
  explicit Lowering(const Graph& graph) : graph_(graph), facts_(graph), notes_(graph) {}

  Replacement Replace(QuantizedBuilder& builder, int id) {
    builder_ = &builder;
    new_ = &builder.rewriter();
    const Node& node = graph_.nodes[id];
    // Constants are left as they are, until a quantized form asks for their codes.
    if (node.op == nullptr || facts_.IsConstant({id, 0})) return std::nullopt;
    if (node.Is(kQuantizeLinear)) return Quantize(id);
    if (node.Is(kDequantizeLinear)) {
      return HasBytes({id, 0}) ? Replacement(builder.Floats(id, {Bytes({id, 0})})) : std::nullopt;
    }
    const std::optional<Node> quantized_op = MakeQuantizedForm(node);
    if (!quantized_op) return std::nullopt;
    return AttrOf<FWeights>(node) != nullptr ? Layer(id, *quantized_op) : Other(id, *quantized_op);
  }

 private:
  /// What the builder does not know of a tensor of the old graph, whose codes are always uint8.
  struct Notes {
    std::optional<Grid> grid;         ///< That of its codes, unless it is known only at run time.
    std::vector<QuantizedEdge> sums;  ///< Accumulators that add up to it.
  };

  QuantizedEdge Bytes(Edge tensor) const { return builder_->Codes(tensor).value(); }

  QuantizedEdge WithRange(const std::string& stem, Edge data, const Tensor& min,
                          const Tensor& max) {
    return {data, new_->Parameter(stem + "_min", min), new_->Parameter(stem + "_max", max)};
  }

  /// Adds 128 to int8 codes, or takes it from uint8 ones.
  Edge Shifted(const std::string& stem, Edge codes, DType from) {
    const Edge one = new_->Parameter(stem + "_one", Number(1));
    const auto lowest = [&](DType dtype) {
      return new_->Parameter(stem + "_lowest", Number(dtype == DType::kInt8 ? INT8_MIN : 0, dtype));
    };
    const Edge steps = new_->Call(kDequantizeLinear, stem + "_steps", {codes, one, lowest(from)});
    const DType to = from == DType::kInt8 ? DType::kUint8 : DType::kInt8;
    return new_->Call(kQuantizeLinear, stem + "_shift", {steps, one, lowest(to)});
  }

  /// Makes the codes of a dequantized tensor when they are first asked for.
  bool HasBytes(Edge tensor) {
    if (builder_->Codes(tensor)) return true;
    const Node& node = graph_.producer(tensor);
    if (!node.Is(kDequantizeLinear)) return false;
    const Edge raw = node.inputs[0];
    const std::optional<Grid> grid = notes_[tensor].grid = facts_.GridOf(node);
    if (!grid) return HasRunTimeBytes(tensor);
    if (notes_[raw].grid == grid) {
      builder_->SetCodes(tensor, Bytes(raw));
      return true;
    }
    Edge codes = new_->Map(raw);
    if (builder_->Codes(raw)) {
      codes = Bytes(raw).data;
    } else if (facts_.dtype(raw) == DType::kInt8) {
      codes = Shifted(node.name, codes, DType::kInt8);
    }
    const Range range = RangeOfLinear(grid->scale, grid->zero_point, DType::kUint8);
    builder_->SetCodes(tensor, WithRange(node.name, codes, Number(range.min), Number(range.max)));
    return true;
  }

  bool HasRunTimeBytes(Edge tensor) {
    const Node& node = graph_.producer(tensor);
    const Edge scale = node.inputs[1];
    const Edge zero_point = node.inputs[2];
    const Node& source = graph_.producer(zero_point);
    if (!source.Is("_requant_range_to_linear") || node.param<LinearParam>().axis) return false;
    const Edges range =
        scale.node == zero_point.node
            ? new_->Map(source.inputs)
            : new_->AddAll(Node::Call("_requant_linear_to_range", node.name + "_range", {},
                                      new_->Map({scale, zero_point})));
    builder_->SetCodes(tensor, {new_->Map(node.inputs[0]), range[0], range[1]});
    return true;
  }

  QuantizedEdge Rounded(Edge tensor, Grid grid) {
    if (HasBytes(tensor) && notes_[tensor].grid == grid) return Bytes(tensor);
    return builder_->Rounded(tensor, RoundingTo(grid));
  }

  Replacement Quantize(int id) {
    const Node& node = graph_.nodes[id];
    const Edge tensor = node.inputs[0];
    const DType dtype = facts_.dtype({id, 0});
    // Only MatMulInteger and ConvInteger end in int32, and all their scales are 1.
    if (const std::vector<QuantizedEdge>& sums = notes_[tensor].sums;
        dtype == DType::kInt32 && !sums.empty()) {
      Edge total = sums[0].data;
      for (size_t i = 1; i < sums.size(); ++i)
        total = new_->Call("elemwise_add", node.name, {total, sums[i].data});
      return Edges{total};
    }
    const std::optional<Grid> grid = facts_.GridOf(node);
    if (!grid || facts_.dtype(tensor) != DType::kFloat32) return std::nullopt;
    const QuantizedEdge bytes = Rounded(tensor, *grid);
    builder_->SetCodes({id, 0}, bytes);
    notes_[{id, 0}].grid = grid;
    return Edges{dtype == DType::kUint8 ? bytes.data
                                        : Shifted(node.name, bytes.data, DType::kUint8)};
  }

  /// In steps so fine that the layer finds the file's own int32 codes again.
  QuantizedEdge Bias(const std::string& stem, const Tensor& bias) {
    std::vector<double> values = bias.ToVector<double>();
    float largest = 0;
    for (const double value : values)
      largest = std::max(largest, static_cast<float>(std::abs(value)));
    const double step = EncodingOf(Range{-largest, largest}, DType::kInt32).scale;
    for (double& value : values) value = std::nearbyint(value / step);
    return AddQuantizedParameter(*new_, stem, Tensor(bias.shape(), values).As(DType::kInt32),
                                 Number(-largest), Number(largest));
  }

  Replacement Layer(int id, const Node& quantized_op) {
    const Node& node = graph_.nodes[id];
    const bool has_bias = node.inputs.size() > 2;
    if (!HasBytes(node.inputs[0]) || (has_bias && !facts_.IsConstant(node.inputs[2])))
      return std::nullopt;
    const std::optional<SignedWeight> weight = facts_.WeightOf(node);
    if (!weight) return std::nullopt;
    const bool is_static = notes_[node.inputs[0]].grid.has_value();
    std::vector<QuantizedEdge> sums;
    const std::string stem = graph_.producer(graph_.producer(node.inputs[1]).inputs[0]).name;
    Edge total;
    for (const Tensor& part : weight->parts) {
      std::vector<Operand> operands{
          Bytes(node.inputs[0]),
          AddQuantizedParameter(*new_, stem, part, weight->min, weight->max)};
      if (has_bias && is_static && sums.empty())
        operands.emplace_back(Bias(node.name + "_bias", facts_.Constant(node.inputs[2])));
      const Attrs attrs{{"no_bias", FieldText(operands.size() == 2)}};
      sums.push_back(
          QuantizedEdge::ResultIn(AddQuantizedNode(*new_, quantized_op, operands, attrs)));
      const Edge floats = AddDequantize(*new_, node.name, sums.back());
      total = sums.size() == 1 ? floats
                               : new_->Call("elemwise_add", node.name + "_sum", {total, floats});
    }
    if (is_static || !has_bias) {
      if (sums.size() == 1) builder_->SetAccumulators({id, 0}, sums[0]);
      notes_[{id, 0}].sums = std::move(sums);
      return Edges{total};
    }
    // Beside a range that is taken at run time, a file adds its bias in float.
    const Tensor bias = facts_.Constant(node.inputs[2]);
    Shape shape = Shape::Filled(WeightInfoOf(node).result_rank.value_or(2) - 1, 1);
    shape[0] = bias.size();
    const Edge addend = new_->Parameter(node.name + "_bias", bias.Reshaped(shape));
    return Edges{new_->Call("broadcast_add", node.name + "_add", {total, addend})};
  }

  /// The grid on which a quantized form that hands its range on gives just what the float node
  /// would.
  std::optional<Grid> SharedGrid(int id, const Node& quantized_op, const Edges& operands) {
    const auto has_codes = [&](Edge edge) { return HasBytes(edge) || !notes_[edge].sums.empty(); };
    if (std::none_of(operands.begin(), operands.end(), has_codes)) return std::nullopt;
    const bool commutes = SharesRangeWithInputs(quantized_op);
    if (commutes && facts_.Destination({id, 0})) return facts_.Destination({id, 0});
    const std::optional<Grid> grid = notes_[operands[0]].grid;
    bool fits = std::all_of(operands.begin(), operands.end(),
                            [&](Edge edge) { return HasBytes(edge) && notes_[edge].grid == grid; });
    // Unless it only moves codes, its result may fall between them.
    if (!commutes || ClampOf(quantized_op).has_value()) {
      for (int index = 0; index < graph_.nodes[id].num_outputs; ++index) {
        fits &= facts_.Destination({id, index}) == grid;
      }
    }
    return fits ? grid : std::nullopt;
  }

  Replacement Other(int id, const Node& quantized_op) {
    const Node& node = graph_.nodes[id];
    const auto stays = [&](size_t input) {
      return StaysFloat(quantized_op, static_cast<int>(input));
    };
    Edges quantized;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (!stays(input)) quantized.push_back(node.inputs[input]);
    }
    if (quantized.empty() || facts_.dtype({id, 0}) != DType::kFloat32) return std::nullopt;
    const bool can_round =
        quantized_op.find_param<OutputParam>() != nullptr && !SharesRangeWithInputs(quantized_op);
    const bool gives_sums = !can_round && HasFlag<FNeedRequantize>(quantized_op);
    const bool shares = !can_round && !gives_sums;
    const std::optional<Grid> grid =
        shares ? SharedGrid(id, quantized_op, quantized) : facts_.Destination({id, 0});
    if (!grid && !gives_sums) return std::nullopt;

    std::vector<Operand> operands;
    for (const Edge input : node.inputs) {
      if (stays(operands.size())) {
        operands.emplace_back(new_->Map(input));
      } else if (shares || HasBytes(input)) {
        operands.emplace_back(shares ? Rounded(input, *grid) : Bytes(input));
      } else if (builder_->Accumulators(input) && ReadsAccumulators(quantized_op)) {
        operands.emplace_back(*builder_->Accumulators(input));
      } else {
        return std::nullopt;
      }
    }
    const std::vector<Operand> results =
        builder_->Replace(id, quantized_op, operands, can_round ? RoundingTo(*grid) : Attrs());
    for (int index = 0; index < node.num_outputs; ++index) {
      const Edge tensor{id, index};
      notes_[tensor] = gives_sums ? Notes{{}, {*builder_->Accumulators(tensor)}} : Notes{grid, {}};
    }
    return builder_->Floats(id, results);
  }

  const Graph& graph_;
  LinearGraph facts_;
  EdgeMap<Notes> notes_;
  QuantizedBuilder* builder_ = nullptr;
  Rewriter* new_ = nullptr;
};

}  // namespace

Graph LowerLinearQuantization(Graph graph) {
  const auto is_linear = [](const Node& node) {
    return node.Is(kDequantizeLinear) || node.Is(kQuantizeLinear);
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_linear)) return graph;
  const Graph merged = MergeFunctions(DropIdentities(graph));
  Lowering lowering(merged);
  return RewriteQuantized(
      merged, [&](QuantizedBuilder& builder, int id) { return lowering.Replace(builder, id); });
}

}  // namespace requant
