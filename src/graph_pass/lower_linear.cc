// Like QuantizeGraph, this learns all about operators from the registry.

#include "graph_pass/lower_linear.h"

#include <algorithm>
#include <map>

#include "graph/rewrite.h"
#include "graph_pass/linear_graph.h"
#include "graph_pass/passes.h"
#include "operator/quantization/linear.h"
#include "operator/quantization/output_param.h"

namespace requant {
namespace {

using Edges = std::vector<Edge>;
/// Data, minimum and maximum, in the new graph.
using Triple = std::vector<Edge>;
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
  explicit Lowering(const Graph& graph) : graph_(graph), facts_(graph), forms_(graph) {}

  Replacement Replace(Rewriter& rewriter, int id) {
    new_ = &rewriter;
    const Node& node = graph_.nodes[id];
    // Constants are left as they are, until a twin asks for their codes.
    if (node.op == nullptr || facts_.IsConstant({id, 0})) return std::nullopt;
    if (node.Is(kQuantizeLinear)) return Quantize(id);
    if (node.Is(kDequantizeLinear)) {
      return HasBytes({id, 0}) ? Replacement({Floats(node, forms_[{id, 0}].bytes)}) : std::nullopt;
    }
    const std::optional<Node> twin = QuantizedTwin(node);
    if (!twin) return std::nullopt;
    return AttrOf<FWeights>(node) != nullptr ? Layer(id, *twin) : Other(id, *twin);
  }

 private:
  /// The quantized forms of a tensor of the old graph.
  struct Forms {
    Triple bytes;              ///< uint8 codes that stand for it exactly.
    std::optional<Grid> grid;  ///< Theirs, unless it is known only at run time.
    std::vector<Triple> sums;  ///< int32 codes that add up to it.
    std::map<Grid, Triple> rounded;
  };

  Edge Floats(const Node& node, const Triple& codes) {
    return new_->Call("_contrib_dequantize", node.name + "_dequantize", codes);
  }

  Triple WithRange(const std::string& stem, Edge data, const Tensor& min, const Tensor& max) {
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
    Forms& forms = forms_[tensor];
    const Node& node = graph_.producer(tensor);
    if (!forms.bytes.empty() || !node.Is(kDequantizeLinear)) return !forms.bytes.empty();
    const Edge raw = node.inputs[0];
    const Forms& written = forms_[raw];
    forms.grid = facts_.GridOf(node);
    if (!forms.grid) return HasRunTimeBytes(tensor);
    if (written.grid == forms.grid) {
      forms.bytes = written.bytes;
      return true;
    }
    Edge codes = new_->Map(raw);
    if (!written.bytes.empty()) {
      codes = written.bytes[0];
    } else if (facts_.dtype(raw) == DType::kInt8) {
      codes = Shifted(node.name, codes, DType::kInt8);
    }
    const Range range = RangeOfLinear(forms.grid->scale, forms.grid->zero_point, DType::kUint8);
    forms.bytes = WithRange(node.name, codes, Number(range.min), Number(range.max));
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
    forms_[tensor].bytes = {new_->Map(node.inputs[0]), range[0], range[1]};
    return true;
  }

  const Triple& Rounded(Edge tensor, Grid grid) {
    Forms& forms = forms_[tensor];
    if (HasBytes(tensor) && forms.grid == grid) return forms.bytes;
    Triple& rounded = forms.rounded[grid];
    if (!rounded.empty()) return rounded;
    const std::string& stem = graph_.producer(tensor).name;
    const Triple& codes = forms.sums.size() == 1 ? forms.sums[0] : forms.bytes;
    rounded = new_->AddAll(codes.empty() ? Node::Call("_contrib_quantize_v2", stem + "_quantize",
                                                      RoundingTo(grid), {new_->Map(tensor)})
                                         : Node::Call("_contrib_requantize", stem + "_requantize",
                                                      RoundingTo(grid), codes));
    return rounded;
  }

  Replacement Quantize(int id) {
    const Node& node = graph_.nodes[id];
    const Edge tensor = node.inputs[0];
    const DType dtype = facts_.dtype({id, 0});
    // Only MatMulInteger and ConvInteger end in int32, and all their scales are 1.
    if (const std::vector<Triple>& sums = forms_[tensor].sums;
        dtype == DType::kInt32 && !sums.empty()) {
      Edge total = sums[0][0];
      for (size_t i = 1; i < sums.size(); ++i)
        total = new_->Call("elemwise_add", node.name, {total, sums[i][0]});
      return Edges{total};
    }
    const std::optional<Grid> grid = facts_.GridOf(node);
    if (!grid || facts_.dtype(tensor) != DType::kFloat32) return std::nullopt;
    const Triple& bytes = Rounded(tensor, *grid);
    forms_[{id, 0}] = {bytes, grid, {}, {}};
    return Edges{dtype == DType::kUint8 ? bytes[0] : Shifted(node.name, bytes[0], DType::kUint8)};
  }

  /// In steps so fine that the layer finds the file's own int32 codes again.
  Triple Bias(const std::string& stem, const Tensor& bias) {
    std::vector<double> values = bias.ToVector<double>();
    float largest = 0;
    for (const double value : values)
      largest = std::max(largest, static_cast<float>(std::abs(value)));
    const double step = EncodingOf(Range{-largest, largest}, DType::kInt32).scale;
    for (double& value : values) value = std::nearbyint(value / step);
    const Edge codes = new_->Parameter(stem, Tensor(bias.shape(), values).As(DType::kInt32));
    return WithRange(stem, codes, Number(-largest), Number(largest));
  }

  Edges AddTwin(const Node& twin, const Attrs& attrs, const std::vector<Edges>& operands) {
    Edges inputs;
    for (const Edges& operand : operands) inputs.push_back(operand[0]);
    for (const Edges& operand : operands)
      inputs.insert(inputs.end(), operand.begin() + 1, operand.end());
    Attrs all = attrs;
    all.insert(twin.attrs.begin(), twin.attrs.end());
    return new_->AddAll(Node::Call(twin.op->name, twin.name, all, inputs));
  }

  Replacement Layer(int id, const Node& twin) {
    const Node& node = graph_.nodes[id];
    const bool has_bias = node.inputs.size() > 2;
    if (!HasBytes(node.inputs[0]) || (has_bias && !facts_.IsConstant(node.inputs[2])))
      return std::nullopt;
    const std::optional<SignedWeight> weight = facts_.WeightOf(node);
    if (!weight) return std::nullopt;
    const bool is_static = forms_[node.inputs[0]].grid.has_value();
    std::vector<Triple> sums;
    const std::string stem = graph_.producer(graph_.producer(node.inputs[1]).inputs[0]).name;
    Edge total;
    for (const Tensor& part : weight->parts) {
      std::vector<Edges> operands{
          forms_[node.inputs[0]].bytes,
          WithRange(stem, new_->Parameter(stem, part), weight->min, weight->max)};
      if (has_bias && is_static && sums.empty())
        operands.push_back(Bias(node.name + "_bias", facts_.Constant(node.inputs[2])));
      sums.push_back(AddTwin(twin, {{"no_bias", FieldText(operands.size() == 2)}}, operands));
      const Edge floats = Floats(node, sums.back());
      total = sums.size() == 1 ? floats
                               : new_->Call("elemwise_add", node.name + "_sum", {total, floats});
    }
    if (is_static || !has_bias) {
      forms_[{id, 0}].sums = std::move(sums);
      return Edges{total};
    }
    // Beside a range that is taken at run time, a file adds its bias in float.
    const Tensor bias = facts_.Constant(node.inputs[2]);
    Shape shape = Shape::Filled((*AttrOf<FWeights>(node))(node).result_rank.value_or(2) - 1, 1);
    shape[0] = bias.size();
    const Edge addend = new_->Parameter(node.name + "_bias", bias.Reshaped(shape));
    return Edges{new_->Call("broadcast_add", node.name + "_add", {total, addend})};
  }

  /// The grid on which a twin that hands its range on gives just what the float node would.
  std::optional<Grid> SharedGrid(int id, const Node& twin, const Edges& operands) {
    const auto has_codes = [&](Edge edge) { return HasBytes(edge) || !forms_[edge].sums.empty(); };
    if (std::none_of(operands.begin(), operands.end(), has_codes)) return std::nullopt;
    const bool commutes = Holds<FSharesRangeWithInputs>(twin);
    if (commutes && facts_.Destination({id, 0})) return facts_.Destination({id, 0});
    const std::optional<Grid> grid = forms_[operands[0]].grid;
    bool fits = std::all_of(operands.begin(), operands.end(),
                            [&](Edge edge) { return HasBytes(edge) && forms_[edge].grid == grid; });
    // Unless it only moves codes, its result may fall between them.
    if (!commutes || AttrOf<FClamp>(twin) != nullptr) {
      for (int index = 0; index < graph_.nodes[id].num_outputs; ++index) {
        fits &= facts_.Destination({id, index}) == grid;
      }
    }
    return fits ? grid : std::nullopt;
  }

  Replacement Other(int id, const Node& twin) {
    const Node& node = graph_.nodes[id];
    const auto stays = [&](size_t input) {
      return Holds<FAvoidQuantizeInput>(twin, static_cast<int>(input));
    };
    Edges quantized;
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (!stays(input)) quantized.push_back(node.inputs[input]);
    }
    if (quantized.empty() || facts_.dtype({id, 0}) != DType::kFloat32) return std::nullopt;
    const bool can_round =
        twin.find_param<OutputParam>() != nullptr && !Holds<FSharesRangeWithInputs>(twin);
    const bool gives_sums = !can_round && HasFlag<FNeedRequantize>(twin);
    const bool shares = !can_round && !gives_sums;
    const std::optional<Grid> grid =
        shares ? SharedGrid(id, twin, quantized) : facts_.Destination({id, 0});
    if (!grid && !gives_sums) return std::nullopt;

    std::vector<Edges> operands;
    for (const Edge input : node.inputs) {
      const Forms& forms = forms_[input];
      if (stays(operands.size())) {
        operands.push_back({new_->Map(input)});
      } else if (shares || HasBytes(input)) {
        operands.push_back(shares ? Rounded(input, *grid) : forms.bytes);
      } else if (forms.sums.size() == 1 && HasFlag<FReadsAccumulators>(twin)) {
        operands.push_back(forms.sums[0]);
      } else {
        return std::nullopt;
      }
    }
    const Edges results = AddTwin(twin, can_round ? RoundingTo(*grid) : Attrs(), operands);
    Edges floats;
    for (int index = 0; index < node.num_outputs; ++index) {
      const Triple codes{results[index], results[node.num_outputs], results[node.num_outputs + 1]};
      forms_[{id, index}] = gives_sums ? Forms{{}, {}, {codes}, {}} : Forms{codes, grid, {}, {}};
      floats.push_back(Floats(node, codes));
    }
    return floats;
  }

  const Graph& graph_;
  LinearGraph facts_;
  EdgeMap<Forms> forms_;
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
  return Rewrite(merged,
                 [&](Rewriter& rewriter, int id) { return lowering.Replace(rewriter, id); });
}

}  // namespace requant
