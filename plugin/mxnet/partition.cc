#include "partition.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/dtype.h"
#include "format/file/text.h"
#include "format/symbol/cut_symbol.h"
#include "format/symbol/recurrent.h"
#include "format/symbol/symbol_graph.h"
#include "graph/inference/inference.h"
#include "graph_pass/simplify/channels_first.h"
#include "operator/elementwise/elementwise.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

/// What MXNet has inferred of a tensor.
struct Inferred {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  bool is_sparse = false;
};

/// Removes an attribute such as "[[1,3],None]", and returns its items.
Names TakeList(Attrs& attrs, const char* key) {
  const auto entry = attrs.extract(key);
  Names items;
  int depth = 0;
  for (const char letter : entry ? entry.mapped() : "") {
    if (letter == ']') --depth;
    if (depth == 1 && letter == ',') {
      items.emplace_back();
    } else if (depth > 0) {
      items.back() += letter;
    }
    if (letter == '[' && ++depth == 1) items.emplace_back();
  }
  return items;
}

std::map<Edge, Inferred> TakeInferred(Symbol& symbol, const Arrays& parameters) {
  std::map<Edge, Inferred> tensors;
  for (int id = 0; id < static_cast<int>(symbol.nodes.size()); ++id) {
    SymbolNode& node = symbol.nodes[id];
    Edge edge{id, 0};
    for (const std::string& text : TakeList(node.attrs, "__ext_dtype__")) {
      tensors[edge].dtype = DTypeFromFlag(ParseNumber<int64_t>(text).value_or(-1));
      ++edge.index;
    }
    edge.index = 0;
    for (const std::string& text : TakeList(node.attrs, "__ext_shape__")) {
      std::optional<Shape> shape;
      if (ParseField(text, shape) && shape && !shape->has_open_extent())
        tensors[edge].shape = shape;
      ++edge.index;
    }
    if (!node.is_variable()) continue;
    const auto storage = node.attrs.find("__storage_type__");
    tensors[{id, 0}].is_sparse = storage != node.attrs.end() && storage->second != "0";
    const auto value = parameters.find(node.name);
    if (value == parameters.end()) continue;
    tensors[{id, 0}].dtype = value->second.dtype();
    tensors[{id, 0}].shape = value->second.shape();
  }
  return tensors;
}

bool ShapeDependsOnData(const SymbolNode& node) {
  static const std::set<std::string> kOperators{"_contrib_boolean_mask",
                                                "_npi_advanced_indexing",
                                                "_npi_advanced_indexing_multiple",
                                                "_npi_bincount",
                                                "_npi_delete",
                                                "_npi_nonzero",
                                                "_npi_unique",
                                                "_npx_nonzero"};
  return kOperators.count(node.op) > 0;
}

/// The results of one node, by the rules of its operator. Nothing if they refuse these inputs.
std::optional<std::vector<Inferred>> ResultsOf(Node call, const std::vector<Inferred>& inputs) try {
  GraphBuilder builder;
  for (size_t index = 0; index < inputs.size(); ++index) {
    call.inputs[index] = builder.Add(
        Node::Input(Format("input{}", index), inputs[index].dtype, inputs[index].shape));
  }
  std::vector<Output> outputs(call.num_outputs);
  Edge next = builder.Add(std::move(call));
  for (Output& output : outputs) {
    output.edge = next;
    ++next.index;
  }
  const Graph graph = WithChannelsFirst(std::move(builder).Finish(std::move(outputs)));
  const EdgeMap<DType> types = InferTypes(graph);
  const EdgeMap<std::optional<Shape>> shapes = InferOpenShapes(graph);
  std::vector<Inferred> results;
  for (const Output& output : graph.outputs) {
    std::optional<Shape> shape = shapes[output.edge];
    // A first state has 0 for its batch.
    if (shape) std::replace(shape->begin(), shape->end(), int64_t{0}, Shape::kOpen);
    results.push_back({types[output.edge], shape});
  }
  return results;
} catch (const Error&) {
  return std::nullopt;
}

/// Many a rule looks at its attributes only once it knows the rank of its data.
bool AcceptsSomeRank(const Node& call, std::vector<Inferred> inputs) {
  if (inputs.empty() || inputs[0].shape) return true;
  for (int rank = 1; rank <= Shape::kMaxRank; ++rank) {
    inputs[0].shape = Shape::Filled(rank, Shape::kOpen);
    if (ResultsOf(call, inputs)) return true;
  }
  return false;
}

/// Outside its NumPy mode, MXNet gives a scalar the shape [1].
bool Contradict(const std::optional<Shape>& ours, const std::optional<Shape>& mxnets) {
  if (!ours || !mxnets || ours->has_open_extent()) return false;
  return *ours != *mxnets && (ours->size() != 1 || mxnets->size() != 1);
}

class Partitioner {
 public:
  Partitioner(Symbol symbol, Arrays parameters) : inferred_(TakeInferred(symbol, parameters)) {
    result_.parameters = std::move(parameters);
    result_.symbol = std::move(symbol);
    for (const SymbolNode& node : nodes()) {
      for (const Edge input : node.inputs) NoteRead(input);
    }
    for (const Edge head : result_.symbol.heads) NoteRead(head);
  }

  Partition Run() && {
    AssignParts();
    FindResults();
    if (!result_.results.empty()) BuildGraph();
    return std::move(result_);
  }

 private:
  const std::vector<SymbolNode>& nodes() const { return result_.symbol.nodes; }
  int size() const { return static_cast<int>(nodes().size()); }

  void NoteRead(Edge edge) {
    outputs_read_[edge.node] = std::max(outputs_read_[edge.node], edge.index + 1);
  }

  /// requant computes every float type as float32.
  bool HasOurType(Edge edge) {
    const Inferred& tensor = inferred_[edge];
    const DType dtype = tensor.dtype.value_or(DType::kFloat32);
    return !tensor.is_sparse && (dtype == DType::kFloat32 || !IsFloating(dtype));
  }

  /// Whether the operator takes the node's attributes and inputs, as far as those are known, and
  /// gives the shapes that MXNet expects.
  bool Accepts(int id, const Node& call) {
    std::vector<Inferred> inputs;
    inputs.reserve(call.inputs.size());
    for (const Edge edge : call.inputs) {
      Inferred& input = inputs.emplace_back(inferred_[edge]);
      if (!input.dtype) input.dtype = derived_[edge].dtype;
      if (!input.shape) input.shape = derived_[edge].shape;
    }
    const std::optional<std::vector<Inferred>> results = ResultsOf(call, inputs);
    if (!results || !AcceptsSomeRank(call, inputs)) return false;
    for (Edge edge{id, 0}; edge.index < call.num_outputs; ++edge.index) {
      const Inferred& result = (*results)[edge.index];
      if (Contradict(result.shape, inferred_[edge].shape)) return false;
      derived_[edge] = result;
    }
    return true;
  }

  /// The node as requant runs it, with the symbol's edges. Nothing if it cannot.
  std::optional<Node> AsCall(int id) try {
    const SymbolNode& node = nodes()[id];
    Node call = Node::Call(node.op, node.name, InferenceAttrs(node, result_.symbol.mxnet_version),
                           node.inputs);
    const size_t count = call.op->InputNames(call).size();
    const bool fits = count <= node.inputs.size() &&
                      node.inputs.size() <= count + call.op->training_input_names().size() &&
                      outputs_read_[id] <= call.num_outputs && node.subgraphs.empty();
    if (!fits || IsQuantizedOrOurs(call) || node.attrs.count(kStayMark) > 0) return std::nullopt;
    call.inputs.resize(count);
    const auto has_our_type = [&](Edge edge) { return HasOurType(edge); };
    if (!HasOurType({id, 0}) ||
        !std::all_of(call.inputs.begin(), call.inputs.end(), has_our_type)) {
      return std::nullopt;
    }
    UnaryOf(call);  // Throws for attributes that no rule of shapes looks at, such as clip's bounds.
    if (!Accepts(id, call)) return std::nullopt;
    return call;
  } catch (const Error&) {
    return std::nullopt;
  }

  /// Each node joins the first part that can have all its inputs. A part without a layer gains
  /// nothing from int8, and is left to MXNet.
  void AssignParts() {
    std::vector<int>& part_of = result_.part_of;
    std::vector<int> first_reader(size());
    std::set<int> with_layers;
    std::vector<bool> has_late_shape(size());
    for (int id = 0; id < size(); ++id) {
      const SymbolNode& node = nodes()[id];
      // Binding crashes on a part whose inputs have shapes that MXNet cannot infer.
      has_late_shape[id] = ShapeDependsOnData(node) ||
                           std::any_of(node.inputs.begin(), node.inputs.end(),
                                       [&](Edge input) { return has_late_shape[input.node]; });
      const std::optional<Node>& call =
          calls_.emplace_back(node.is_variable() || has_late_shape[id] ? std::nullopt : AsCall(id));
      bool is_constant = node.is_variable()
                             ? result_.parameters.count(node.name) > 0 && HasOurType({id, 0})
                             : call.has_value();
      for (const Edge input : node.inputs) {
        const int after_its_part = !call && part_of[input.node] >= 0 ? 1 : 0;
        first_reader[id] = std::max(first_reader[id], first_reader[input.node] + after_its_part);
        is_constant &= part_of[input.node] == Partition::kConstant;
      }
      const int part = call ? first_reader[id] : Partition::kOutside;
      part_of.push_back(is_constant ? Partition::kConstant : part);
      const QuantizeType* tag = call ? AttrOf<FQuantizable>(*call) : nullptr;
      if (tag != nullptr && *tag == QuantizeType::kMust) with_layers.insert(part_of[id]);
    }
    for (int& part : part_of) {
      if (part >= 0 && with_layers.count(part) == 0) part = Partition::kOutside;
    }
  }

  void FindResults() {
    std::set<Edge> seen;
    const auto read_from = [&](int reader, Edge edge) {
      const int part = result_.part_of[edge.node];
      if (part >= 0 && part != reader && seen.insert(edge).second)
        result_.results[part].push_back(edge);
    };
    for (const Edge head : result_.symbol.heads) read_from(Partition::kOutside, head);
    for (int id = 0; id < size(); ++id) {
      for (const Edge input : nodes()[id].inputs) read_from(result_.part_of[id], input);
    }
  }

  /// The input that stands for a tensor from outside a part.
  Edge InputFor(Edge source) {
    const SymbolNode& producer = nodes()[source.node];
    const auto [entry, is_new] = inputs_.try_emplace(source);
    if (!is_new) return entry->second;
    std::string name =
        producer.is_variable() ? producer.name : Format("{}_result{}", producer.name, source.index);
    while (!result_.sources.emplace(name, source).second) name += '_';
    return entry->second = builder_.Add(Node::Input(name, inferred_[source].dtype));
  }

  /// A symbol that is one part gives the graph that loading it would, and so takes its statistics.
  void BuildGraph() {
    const std::vector<int>& part_of = result_.part_of;
    std::vector<int> new_id(size());
    std::map<std::string, Edge> weights;
    for (int id = 0; id < size(); ++id) {
      const SymbolNode& node = nodes()[id];
      if (part_of[id] == Partition::kOutside) {
        if (node.is_variable()) InputFor({id, 0});
      } else if (node.is_variable()) {
        const auto [entry, is_new] = weights.try_emplace(node.name);
        if (is_new) entry->second = builder_.Parameter(node.name, result_.parameters.at(node.name));
        new_id[id] = entry->second.node;
      } else {
        Node call = calls_[id].value();
        for (Edge& input : call.inputs) {
          const int part = part_of[input.node];
          const bool is_inside = part == part_of[id] || part == Partition::kConstant;
          input = is_inside ? Edge{new_id[input.node], input.index} : InputFor(input);
        }
        new_id[id] = builder_.Add(std::move(call)).node;
      }
    }
    std::vector<Output> outputs;
    for (const auto& [part, edges] : result_.results) {
      for (const Edge edge : edges) outputs.push_back({"", {new_id[edge.node], edge.index}});
    }
    const Graph all = std::move(builder_).Finish(std::move(outputs));
    result_.graph = WithRegisteredPasses(
        WithChannelsFirst(SettleFirstStates(NeededFor(all, all.outputs), /*numpy_shapes=*/false)));
  }

  Partition result_;
  std::map<Edge, Inferred> inferred_;
  /// What our own rules say, which also holds where MXNet was told no shapes.
  std::map<Edge, Inferred> derived_;
  std::map<int, int> outputs_read_;
  std::vector<std::optional<Node>> calls_;
  GraphBuilder builder_;
  std::map<Edge, Edge> inputs_;
};

}  // namespace

Partition MakePartition(Symbol symbol, Arrays parameters) {
  return Partitioner(std::move(symbol), std::move(parameters)).Run();
}

Graph NeededFor(const Graph& graph, std::vector<Output> outputs) {
  std::vector<bool> needed(graph.size());
  for (const Output& output : outputs) needed[output.edge.node] = true;
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const Edge input : graph.nodes[id].inputs) needed[input.node] = true;
  }
  GraphBuilder builder;
  for (int id = 0; id < graph.size(); ++id) {
    // Finish keeps every input, but no parameter that nothing reads.
    builder.Add(needed[id] || !graph.nodes[id].is_input() ? graph.nodes[id]
                                                          : Node::Parameter("", {}));
  }
  return std::move(builder).Finish(std::move(outputs));
}

}  // namespace requant::mxnet
