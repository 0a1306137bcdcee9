#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/dtype.h"
#include "format/file/limits.h"
#include "format/file/text.h"
#include "format/symbol/cut_symbol.h"
#include "format/symbol/symbol_graph.h"
#include "graph/node_error.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

/// From this version on, a node lists its auxiliary states among its inputs.
constexpr int64_t kListsAllInputs = 900;
/// More than any operator has weights and states.
constexpr size_t kMostImpliedInputs = 8;

/// The node without its inputs.
Node ImportCall(const SymbolNode& source, int64_t version) {
  Node node = Node::Call(source.op, source.name, InferenceAttrs(source, version));
  if (!source.subgraphs.empty()) {
    throw NodeError(node, "it holds a subgraph, which only MXNet's fused operators may");
  }
  return node;
}

/// The nodes that the heads need. Throws if an operator among them is unknown.
std::vector<bool> FindNeeded(const Symbol& symbol) {
  std::vector<bool> needed(symbol.nodes.size());
  for (const Edge head : symbol.heads) needed[head.node] = true;
  std::set<std::string> unknown;
  for (size_t id = symbol.nodes.size(); id-- > 0;) {
    const SymbolNode& node = symbol.nodes[id];
    if (node.is_variable() && node.attrs.count(kInputMark) != 0) needed[id] = true;
    if (!needed[id] || node.is_variable()) continue;
    if (Op::Find(node.op) == nullptr) unknown.insert(node.op);
    for (const Edge input : node.inputs) needed[input.node] = true;
  }
  if (!unknown.empty()) {
    Fail(ErrorKind::kUnsupported,
         "unknown operator{} {}. {} lists the known ones, {} adds your own, and {} ends the graph "
         "earlier",
         unknown.size() > 1 ? "s" : "", QuoteList({unknown.begin(), unknown.end()}, unknown.size()),
         OptionName("ListOperators()"), OptionName("LoadPlugin()"),
         OptionName("LoadOptions::outputs"));
  }
  return needed;
}

/// Files of MXNet 0.9 ask to squeeze parts that are wider than 1, which later versions refuse. A
/// part that only fully connected layers read gives the same either way.
void DropIdleSqueezes(Symbol& symbol) {
  constexpr int64_t kChecksSqueezes = 1000;
  if (symbol.mxnet_version >= kChecksSqueezes) return;
  std::vector<bool> shape_matters(symbol.nodes.size());
  for (const Edge head : symbol.heads) shape_matters[head.node] = true;
  for (size_t id = symbol.nodes.size(); id-- > 0;) {
    SymbolNode& node = symbol.nodes[id];
    const auto axis = node.attrs.find("axis");
    const bool keeps_batch = axis == node.attrs.end() || axis->second == "1";
    if (!shape_matters[id] && keeps_batch) node.attrs.erase("squeeze_axis");
    for (const Edge input : node.inputs) {
      if (node.op != "FullyConnected" || input != node.inputs[0]) shape_matters[input.node] = true;
    }
  }
}

std::optional<DType> DeclaredType(const std::string& text) {
  const auto flag = ParseNumber<int64_t>(text);
  if (flag == -1) return std::nullopt;
  const auto dtype = flag ? DTypeFromFlag(*flag) : DTypeFromName(text);
  if (!dtype) Fail("__dtype__ is '{}', which is not a type", text);
  return IsFloating(*dtype) && dtype != DType::kFloat64 ? DType::kFloat32 : *dtype;
}

std::optional<Shape> DeclaredShape(const std::string& text, bool numpy_shapes) {
  std::optional<Shape> shape;
  if (!ParseField(text, shape)) {
    Fail("__shape__ is '{}', but must be a tuple of at most {} extents", text, Shape::kMaxRank);
  }
  if (!shape || (shape->rank() == 0 && !numpy_shapes)) return std::nullopt;
  for (int64_t& extent : *shape) {
    if (extent < (numpy_shapes ? 0 : 1)) extent = Shape::kOpen;
  }
  return shape;
}

class Importer {
 public:
  explicit Importer(const Symbol& symbol) : symbol_(symbol), new_id_(symbol.nodes.size()) {}

  void Add(size_t id) {
    const SymbolNode& source = symbol_.nodes[id];
    new_id_[id] = source.is_variable() ? AddVariable(source) : AddCall(source);
  }

  ImportedSymbol Finish() && {
    for (size_t i = 0; i < symbol_.heads.size(); ++i) {
      result_.outputs.push_back(
          {symbol_.stamp ? symbol_.stamp->output_names[i] : "", Renumbered(symbol_.heads[i])});
    }
    result_.int8_nodes = symbol_.int8_nodes;
    return std::move(result_);
  }

 private:
  Edge Renumbered(Edge edge) const { return {new_id_[edge.node], edge.index}; }

  /// Variables of one name are one variable.
  int VariableNamed(const std::string& name) {
    const auto [entry, is_new] = variables_.emplace(name, result_.nodes.size());
    if (is_new) result_.nodes.push_back(Node::Input(name));
    return entry->second;
  }

  int AddVariable(const SymbolNode& source) {
    const int id = VariableNamed(source.name);
    Node& node = result_.nodes[id];
    AtNode(node, [&] {
      for (const auto& [key, value] : source.attrs) {
        if (key == "__dtype__" && !node.dtype) node.dtype = DeclaredType(value);
        if (key == "__shape__" && !node.shape) {
          node.shape = DeclaredShape(value, symbol_.numpy_shapes);
        }
        if (key == kInputMark) node.attrs[key] = value;
      }
    });
    // Gluon marks its parameters so, also those that feed no layer, such as a detector's anchors.
    node.is_parameter |= source.attrs.count("__lr_mult__") != 0 &&
                         source.attrs.count("__wd_mult__") != 0 && node.shape &&
                         !node.shape->has_open_extent();
    return id;
  }

  int AddCall(const SymbolNode& source) {
    Node node = ImportCall(source, symbol_.mxnet_version);
    tensor_count_.Add(node.num_outputs);
    for (const Edge input : source.inputs) node.inputs.push_back(Renumbered(input));
    if (symbol_.mxnet_version < kListsAllInputs && !node.inputs.empty()) {
      const Names names = AtNode(node, [&] { return node.op->InputNames(node); });
      const size_t end = std::min(names.size(), node.inputs.size() + kMostImpliedInputs);
      for (size_t input = node.inputs.size(); input < end; ++input) {
        node.inputs.push_back({VariableNamed(node.name + "_" + names[input]), 0});
      }
    }
    result_.nodes.push_back(std::move(node));
    return static_cast<int>(result_.nodes.size()) - 1;
  }

  const Symbol& symbol_;
  std::vector<int> new_id_;
  std::unordered_map<std::string, int> variables_;
  TensorCount tensor_count_;
  ImportedSymbol result_;
};

}  // namespace

ImportedSymbol ImportSymbol(Symbol symbol, const Ends& ends) {
  CutSymbol(symbol, ends);
  DropIdleSqueezes(symbol);
  const std::vector<bool> needed = FindNeeded(symbol);
  Importer importer(symbol);
  for (size_t id = 0; id < needed.size(); ++id) {
    if (needed[id]) importer.Add(id);
  }
  return std::move(importer).Finish();
}

}  // namespace requant::mxnet
