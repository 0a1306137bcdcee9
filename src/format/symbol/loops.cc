#include "format/symbol/loops.h"

#include <algorithm>
#include <utility>

#include "format/file/limits.h"
#include "format/symbol/recurrent.h"
#include "format/symbol/symbol_graph.h"
#include "graph/inference.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

using Edges = std::vector<Edge>;

/// As many as a split has parts.
constexpr int64_t kMostSteps = 65536;

bool IsLoop(const SymbolNode& node) { return node.op == "_foreach" || node.op == "_npx_foreach"; }

/// What a copy of the symbol costs, in nodes. One with long attributes or lists counts as several.
int64_t CostOf(const Symbol& symbol) {
  constexpr size_t kBytesOfNode = 1024;
  size_t cost = 1 + symbol.heads.size() * sizeof(Edge) / kBytesOfNode;
  for (const SymbolNode& node : symbol.nodes) {
    size_t bytes = node.op.size() + node.name.size() + node.inputs.size() * sizeof(Edge);
    for (const auto& entry : node.attrs) {
      bytes += sizeof entry + entry.first.size() + entry.second.size();
    }
    cost += 1 + bytes / kBytesOfNode;
    for (const Symbol& subgraph : node.subgraphs) cost += CostOf(subgraph);
  }
  return static_cast<int64_t>(cost);
}

/// The first extent of a tensor, unless it depends on one that is open.
std::optional<int64_t> LengthOf(Symbol symbol, Edge tensor, const LoadOptions& options) {
  const bool numpy_shapes = symbol.numpy_shapes;
  symbol.heads = {tensor};
  symbol.stamp.reset();
  ImportedSymbol imported = ImportSymbol(std::move(symbol));
  GraphBuilder builder;
  for (Node& node : imported.nodes) builder.Add(std::move(node));
  const Graph graph = SettleFirstStates(std::move(builder).Finish(imported.outputs), numpy_shapes);

  const std::optional<Shape> shape = InferOpenShapes(graph, options.shapes)[graph.outputs[0].edge];
  if (!shape || shape->rank() == 0 || (*shape)[0] < 1) return std::nullopt;
  return (*shape)[0];
}

/// The node takes its data, then its first states, then all else that its body reads. The body's
/// heads are one step's results, and then the next states.
struct Loop {
  explicit Loop(const SymbolNode& node) {
    const auto places = [&](const char* key) {
      OptionalInts values;
      const auto text = node.attrs.find(key);
      if (text == node.attrs.end() || !ParseField(text->second, values)) Fail("it lacks {}", key);
      for (const auto& value : values) variables.push_back(value.value_or(-1));
      return values.size();
    };
    data_count = places("in_data_locs");
    state_count = places("in_state_locs");
    places("remain_locs");
    if (node.subgraphs.size() != 1 || data_count == 0 || variables.size() != node.inputs.size() ||
        node.subgraphs[0].heads.size() < state_count) {
      Fail("its inputs and attributes do not fit its body");
    }
  }

  size_t data_count;
  size_t state_count;
  std::vector<int64_t> variables;  ///< For each input, its place among the body's variables.
};

class Unroller {
 public:
  Unroller(Symbol header, const LoadOptions& options)
      : options_(options), result_(std::move(header)) {
    result_.nodes.clear();
  }

  /// Adds a symbol's nodes, and returns its heads. A loop's body has `bound` for its variables.
  Edges AddNodes(const Symbol& symbol, const std::map<int64_t, Edge>* bound,
                 const std::string& suffix) {
    // One edge stands for all outputs of its node, unless they were listed.
    std::vector<Edge> firsts;
    std::map<int, Edges> listed;
    const auto mapped = [&](Edges edges) {
      for (Edge& edge : edges) {
        const auto list = listed.find(edge.node);
        if (symbol.nodes[edge.node].is_variable() && edge.index > 0) {
          Fail("output {} of a variable is read, which has only one", edge.index);
        } else if (list == listed.end()) {
          edge = {firsts[edge.node].node, firsts[edge.node].index + edge.index};
        } else if (static_cast<size_t>(edge.index) < list->second.size()) {
          edge = list->second[edge.index];
        } else {
          Fail("output {} of a loop is read, which it lacks", edge.index);
        }
      }
      return edges;
    };
    int64_t variables = 0;
    firsts.reserve(symbol.nodes.size());
    for (const SymbolNode& source : symbol.nodes) {
      SymbolNode node{source.op, source.name + suffix, source.attrs, mapped(source.inputs)};
      if (bound != nullptr && node.is_variable()) {
        const auto edge = bound->find(variables++);
        if (edge == bound->end()) Fail("its body reads '{}', which it is not given", node.name);
        firsts.push_back(edge->second);
      } else if (std::optional<Edges> outputs =
                     IsLoop(node) ? AddLoop(source, node) : std::nullopt) {
        listed[static_cast<int>(firsts.size())] = *std::move(outputs);
        firsts.emplace_back();
      } else {
        node.subgraphs = source.subgraphs;
        firsts.push_back(result_.Add(std::move(node)));
      }
    }
    return mapped(symbol.heads);
  }

  Symbol Finish(Edges heads) && {
    result_.heads = std::move(heads);
    return std::move(result_);
  }

 private:
  /// `node` is `source` with its name and inputs in the result.
  std::optional<Edges> AddLoop(const SymbolNode& source, const SymbolNode& node) {
    try {
      const Loop loop(source);
      const auto [known, is_new] = lengths_.emplace(&source, std::nullopt);
      if (is_new) known->second = LengthOf(result_, node.inputs[0], options_);
      if (const std::optional<int64_t> length = known->second) {
        if (is_new) CountSteps(source.subgraphs[0], *length);
        repeats_ *= *length;
        Edges outputs = AddSteps(node, source.subgraphs[0], loop, *length);
        repeats_ /= *length;
        return outputs;
      }
      // The graph may yet be cut before the loop.
      if (!options_.outputs.empty()) return std::nullopt;
      Fail(ErrorKind::kInvalidOption,
           "the number of its steps is unknown. Give the shapes of the model's inputs with {}",
           OptionName("LoadOptions::shapes"));
    } catch (const Error& error) {
      Fail(error.kind(), "node '{}' ({}): {}", node.name, node.op, error.what());
    }
  }

  /// For all steps of the loops around, so that too large a graph is refused before it is made.
  void CountSteps(const Symbol& body, int64_t length) {
    if (length > kMostSteps) Fail("it has {} steps, and the limit is {}", length, kMostSteps);
    const int64_t cost = CostOf(body);
    if (repeats_ * length > (kMostNodes - cost_) / cost) {
      Fail("its {} steps make a graph of more than {} nodes, which is the limit", length,
           kMostNodes);
    }
    cost_ += repeats_ * length * cost;
  }

  Edges AddSteps(const SymbolNode& node, const Symbol& body, const Loop& loop, int64_t length) {
    const std::string count = std::to_string(length);
    Edges inputs = node.inputs;
    for (size_t i = 0; i < loop.data_count; ++i) {
      const Attrs attrs{{"axis", "0"}, {"num_outputs", count}, {"squeeze_axis", "True"}};
      inputs[i] = result_.Add({"SliceChannel", node.name + "_steps", attrs, {inputs[i]}});
    }
    std::vector<Edges> results(body.heads.size() - loop.state_count);
    for (int64_t step = 0; step < length; ++step) {
      std::map<int64_t, Edge> bound;
      for (size_t i = 0; i < inputs.size(); ++i) bound[loop.variables[i]] = inputs[i];
      const Edges heads = AddNodes(body, &bound, Format("_step{}", step));
      for (size_t i = 0; i < results.size(); ++i) results[i].push_back(heads[i]);
      for (size_t i = 0; i < loop.data_count; ++i) ++inputs[i].index;
      for (size_t i = 0; i < loop.state_count; ++i) {
        inputs[loop.data_count + i] = heads[results.size() + i];
      }
    }
    Edges outputs;
    outputs.reserve(body.heads.size());
    for (const Edges& steps : results) {
      outputs.push_back(result_.Add({"stack", node.name, {{"num_args", count}}, steps}));
    }
    for (size_t i = 0; i < loop.state_count; ++i) outputs.push_back(inputs[loop.data_count + i]);
    return outputs;
  }

  const LoadOptions& options_;
  Symbol result_;
  /// A loop within another has the same length in each step of that.
  std::map<const SymbolNode*, std::optional<int64_t>> lengths_;
  int64_t repeats_ = 1;
  int64_t cost_ = 0;
};

}  // namespace

Symbol UnrollLoops(Symbol symbol, const LoadOptions& options) {
  if (std::none_of(symbol.nodes.begin(), symbol.nodes.end(), IsLoop)) return symbol;
  Unroller unroller(symbol, options);
  Edges heads = unroller.AddNodes(symbol, nullptr, "");
  return std::move(unroller).Finish(std::move(heads));
}

}  // namespace requant::mxnet
