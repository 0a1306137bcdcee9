#include <algorithm>
#include <map>
#include <set>

#include "core/encoding.h"
#include "format/file/text.h"
#include "format/symbol/int8/stock_files.h"
#include "graph_pass/quantize/quantized_edge.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

constexpr int64_t kHasMendedPass = 10500;

bool IsFused(const SymbolNode& node) {
  return StartsWith(node.op, "_sg_mkldnn_") || StartsWith(node.op, "_sg_onednn_");
}

template <class T>
std::optional<T> Attribute(const SymbolNode& node, const std::string& key) {
  std::optional<T> value;
  const auto found = node.attrs.find(key);
  if (found != node.attrs.end() && !ParseField(found->second, value)) {
    Fail("the attribute '{}' cannot be '{}'", key, found->second);
  }
  return value;
}

bool HasValue(const SymbolNode& node, const std::string& key, const std::set<std::string>& values) {
  const auto found = node.attrs.find(key);
  return found != node.attrs.end() && values.count(found->second) != 0;
}

/// MXNet gives uint8 after these. It also does after a leaky ReLU, and loses the negative values.
bool IsNeverNegative(const SymbolNode& node) {
  static const std::set<std::string> kOperators = {"relu", "abs", "square", "sqrt", "exp"};
  return kOperators.count(node.op) != 0 ||
         HasValue(node, "act_type", {"relu", "sigmoid", "softrelu"}) ||
         Attribute<float>(node, "a_min").value_or(-1) >= 0;
}

/// The quantize_v2 that rounds as a fused node does. Its uint8 starts at zero, whatever the range.
Attrs RoundingAttrsOf(const SymbolNode& node, const SymbolNode& last) {
  const bool is_unsigned = IsNeverNegative(last);
  Attrs attrs{{"out_type", is_unsigned ? "uint8" : "int8"}};
  const auto min = Attribute<float>(node, "min_calib_range");
  const auto max = Attribute<float>(node, "max_calib_range");
  if (min && max) {
    const float reach = Range{*min, *max}.magnitude();
    attrs["min_calib_range"] = FieldText(is_unsigned ? 0 : -reach);
    attrs["max_calib_range"] = FieldText(reach);
  }
  return attrs;
}

/// For each node of the subgraph, whether it is a variable that the fused node takes in float.
std::vector<bool> FloatParameters(const SymbolNode& fused) {
  const std::vector<SymbolNode>& nodes = fused.subgraphs[0].nodes;
  // MXNet only looks whether the attribute is there.
  const bool by_channel = fused.attrs.count("channel_wise_quantize") != 0 &&
                          !HasValue(fused, "channel_wise_quantize", {"None"});
  std::vector<bool> is_float(nodes.size());
  for (const SymbolNode& node : nodes) {
    const Op* op = Op::Find(node.op);
    const std::string name = op != nullptr ? op->name : "";
    if (name == "Convolution" || name == "BatchNorm" || (name == "FullyConnected" && by_channel)) {
      for (size_t i = 1; i < node.inputs.size(); ++i) is_float[node.inputs[i].node] = true;
    }
  }
  return is_float;
}

class Unfuser {
 public:
  explicit Unfuser(Symbol header) : result_(std::move(header)) { result_.nodes.clear(); }

  void Add(SymbolNode node) {
    for (Edge& input : node.inputs) input.node = new_id_[input.node];
    for (auto& [key, value] : node.attrs) {
      const auto own = node.attrs.find(OwnAttribute(key));
      if (own != node.attrs.end()) value = own->second;
    }
    try {
      new_id_.push_back((IsFused(node) ? AddFused(node) : AddPlain(node)).node);
    } catch (const Error& error) {
      Fail(error.kind(), "node '{}' ({}): {}", node.name, node.op, error.what());
    }
  }

  Symbol Finish() && {
    for (Edge& head : result_.heads) head.node = new_id_[head.node];
    return std::move(result_);
  }

  const std::vector<int>& int8_nodes() const { return int8_nodes_; }

  /// For the conversions of graph_pass/quantize/quantized_edge.h.
  Edge Call(const std::string& op, const std::string& name, std::vector<Edge> inputs, Attrs attrs) {
    return AddInt8({op, name, std::move(attrs), std::move(inputs)});
  }

 private:
  Edge AddInt8(SymbolNode node) {
    const Edge result = result_.Add(std::move(node));
    int8_nodes_.push_back(result.node);
    return result;
  }

  /// The first quantizing pass miscounted the outputs of a requantize that ended the graph, and
  /// gave float nodes the codes of a tensor that it had quantized for another node.
  void MendEarlyPass(SymbolNode& node) const {
    const bool reads_floats = node.op.find("quantize") == std::string::npos;
    for (Edge& input : node.inputs) {
      const SymbolNode& source = result_.nodes[input.node];
      if (source.op == "_contrib_requantize" && input.index >= 3) {
        input.index -= 2;
      } else if (source.op == "_contrib_quantize" && reads_floats && input.index == 0 &&
                 EndsWith(source.name, "_quantize") && !source.inputs.empty()) {
        input = source.inputs[0];
      }
    }
  }

  Edge AddPlain(SymbolNode node) {
    if (result_.mxnet_version < kHasMendedPass) MendEarlyPass(node);
    const bool rounds = node.op == "_contrib_requantize";
    if ((rounds || node.op == "_contrib_dequantize") && node.inputs.size() == 3) {
      if (const auto sums = unrounded_.find(node.inputs[0]); sums != unrounded_.end()) {
        node.op = rounds ? "_contrib_quantize_v2" : "_copy";
        node.inputs = {sums->second};
        return AddInt8(std::move(node));
      }
    }
    if (StartsWith(node.op, "_npx_quantized_") && Op::Find(node.op) == nullptr) {
      node.op.replace(0, std::string_view("_npx").size(), "_contrib");
    }
    if (node.op == "_contrib_quantized_batch_norm_relu") {
      const Edge norm = result_.Add(
          {"_contrib_quantized_batch_norm", node.name + "_norm", node.attrs, node.inputs});
      node = {"_contrib_quantized_act",
              node.name,
              {{"act_type", "relu"}},
              QuantizedEdge::ResultAt(norm).edges()};
    }
    return result_.Add(std::move(node));
  }

  /// What each variable of the subgraph stands for: a tensor, or codes with their range. The node
  /// takes one input for each variable, and then the ranges of those that are quantized.
  static std::vector<Operand> BindVariables(const SymbolNode& fused, bool is_quantized) {
    const std::vector<SymbolNode>& nodes = fused.subgraphs[0].nodes;
    const std::vector<bool> is_float = FloatParameters(fused);
    std::vector<Operand> bound(nodes.size());
    auto next = fused.inputs.begin();
    for (size_t id = 0; id < nodes.size(); ++id) {
      if (!nodes[id].is_variable()) continue;
      if (next == fused.inputs.end()) Fail("it has fewer inputs than its subgraph");
      bound[id] = *next++;
    }
    const bool has_ranges = next != fused.inputs.end();
    for (size_t id = 0; id < nodes.size() && fused.inputs.end() - next >= 2; ++id) {
      if (!nodes[id].is_variable() || is_float[id]) continue;
      bound[id] = QuantizedEdge{std::get<Edge>(bound[id]), next[0], next[1]};
      next += 2;
    }
    if (next != fused.inputs.end() || has_ranges != is_quantized) {
      Fail("its {} inputs are not those of its subgraph{}", fused.inputs.size(),
           is_quantized ? ", followed by ranges" : "");
    }
    return bound;
  }

  /// What an edge of the subgraph stands for.
  static Operand Bound(const std::vector<Operand>& bound, Edge edge) {
    Operand operand = bound[edge.node];
    auto* codes = std::get_if<QuantizedEdge>(&operand);
    (codes != nullptr ? codes->data : std::get<Edge>(operand)).index += edge.index;
    return operand;
  }

  Edge AsFloat(const Operand& operand) {
    const auto* codes = std::get_if<QuantizedEdge>(&operand);
    if (codes == nullptr) return std::get<Edge>(operand);
    const std::string stem = result_.nodes[codes->data.node].name;
    return AddDequantize(*this, stem, *codes);
  }

  Edge AddInner(SymbolNode node, const std::vector<Operand>& bound, bool is_quantized) {
    std::vector<Operand> operands;
    operands.reserve(node.inputs.size());
    for (const Edge input : node.inputs) operands.push_back(Bound(bound, input));
    const Op* op = Op::Find(node.op);
    if (op != nullptr && op->name == "FullyConnected" && operands.size() > 1 &&
        std::holds_alternative<QuantizedEdge>(operands[1])) {
      node.op = "_contrib_quantized_fully_connected";
      node.inputs = InputsFor(operands);
      return AsFloat(QuantizedEdge::ResultAt(result_.Add(std::move(node))));
    }
    for (size_t input = 0; input < operands.size(); ++input) {
      node.inputs[input] = AsFloat(operands[input]);
    }
    return is_quantized ? AddInt8(std::move(node)) : result_.Add(std::move(node));
  }

  Edge AddFused(const SymbolNode& fused) {
    if (fused.subgraphs.size() != 1 || fused.subgraphs[0].heads.size() != 1) {
      Fail("it must hold one subgraph with one output");
    }
    const Symbol& subgraph = fused.subgraphs[0];
    const bool is_quantized = Attribute<bool>(fused, "quantized").value_or(false);
    std::vector<Operand> bound = BindVariables(fused, is_quantized);
    for (size_t id = 0; id < bound.size(); ++id) {
      SymbolNode node = subgraph.nodes[id];
      if (node.is_variable()) continue;
      bound[id] = AddInner(std::move(node), bound, is_quantized);
    }
    const Edge head = subgraph.heads[0];
    const Edge real = AsFloat(Bound(bound, head));
    if (!is_quantized || Attribute<bool>(fused, "enable_float_output").value_or(false) ||
        HasValue(fused, "enabled_float_output", {"float32", "bfloat16"})) {
      return result_.Add({"_copy", fused.name, {}, {real}});
    }
    const Attrs rounding = RoundingAttrsOf(fused, subgraph.nodes[head.node]);
    const Edge codes = AddInt8({"_contrib_quantize_v2", fused.name, rounding, {real}});
    if (rounding.count("max_calib_range") == 0) unrounded_[codes] = real;
    return codes;
  }

  Symbol result_;
  std::vector<int> new_id_;
  std::vector<int> int8_nodes_;
  /// The float values of results that are int32 in MXNet, for the conversion that follows.
  std::map<Edge, Edge> unrounded_;
};

}  // namespace

void YieldToHeads(Symbol& symbol) {
  std::map<std::string, int> heads;
  for (const Edge head : symbol.heads) heads.emplace(symbol.nodes[head.node].name, head.node);
  for (int id = 0; id < static_cast<int>(symbol.nodes.size()); ++id) {
    SymbolNode& node = symbol.nodes[id];
    const auto head = heads.find(node.name);
    if (node.is_variable() || head == heads.end() || head->second == id) continue;
    while (heads.count(node.name) > 0) node.name += '_';
  }
}

void NoteInt8Nodes(Symbol& symbol, const std::vector<int>& ids) {
  if (ids.empty()) return;
  std::map<std::string, int> uses;
  for (const int id : ids) uses[symbol.nodes[id].name] = 0;
  std::set<std::string> taken;
  for (const SymbolNode& node : symbol.nodes) {
    taken.insert(node.name);
    if (node.is_variable() && uses.count(node.name) > 0) uses[node.name] = 1;
  }
  for (SymbolNode& node : symbol.nodes) {
    const auto use = node.is_variable() ? uses.end() : uses.find(node.name);
    if (use == uses.end() || (++use->second == 1 && !node.name.empty())) continue;
    while (!taken.insert(Format("{}_{}", use->first, use->second)).second) ++use->second;
    node.name = Format("{}_{}", use->first, use->second);
  }
  for (const int id : ids) symbol.int8_nodes.insert(symbol.nodes[id].name);
}

Symbol Unfuse(const Symbol& symbol) {
  Unfuser unfuser(symbol);
  for (const SymbolNode& node : symbol.nodes) unfuser.Add(node);
  const std::vector<int> int8_nodes = unfuser.int8_nodes();
  Symbol plain = std::move(unfuser).Finish();
  if (std::any_of(symbol.nodes.begin(), symbol.nodes.end(), IsFused)) YieldToHeads(plain);
  NoteInt8Nodes(plain, int8_nodes);
  return plain;
}

}  // namespace requant::mxnet
