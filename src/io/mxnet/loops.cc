#include "io/mxnet/loops.h"

#include <algorithm>
#include <utility>

#include "graph/inference.h"
#include "io/mxnet/recurrent.h"
#include "io/mxnet/symbol_graph.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

using Edges = std::vector<Edge>;

constexpr size_t kMostNodes = 1000000;

bool IsLoop(const SymbolNode& node) { return node.op == "_foreach" || node.op == "_npx_foreach"; }

/// The first extent of a tensor, unless it depends on one that is open.
std::optional<int64_t> LengthOf(Symbol symbol, Edge tensor, const LoadOptions& options) {
  const bool numpy_shapes = symbol.numpy_shapes;
  symbol.heads = {tensor};
  symbol.stamp.reset();
  ImportedSymbol imported = ImportSymbol(std::move(symbol));
  GraphBuilder builder;
  for (Node& node : imported.nodes) builder.Add(std::move(node));
  const Graph graph = SettleFirstStates(std::move(builder).Finish(imported.outputs), numpy_shapes);

  const auto shape_if_open_is = [&](int64_t extent) {
    std::map<std::string, Shape> shapes = options.shapes;
    for (const Node& node : graph.nodes) {
      // What is open in a weight is its input size, which its layer will tell.
      const bool has_open_batch =
          node.shape && node.shape->rank() > 0 && (*node.shape)[0] == Shape::kOpen;
      if (has_open_batch) shapes.emplace(node.name, *node.shape);
    }
    for (auto& [name, shape] : shapes)
      std::replace(shape.begin(), shape.end(), Shape::kOpen, extent);
    return InferShapes(graph, shapes)[graph.outputs[0].edge];
  };
  const std::optional<Shape> shape = CommonShape(shape_if_open_is(1), shape_if_open_is(2));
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
        if (list == listed.end()) {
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
    for (SymbolNode node : symbol.nodes) {
      node.inputs = mapped(node.inputs);
      node.name += suffix;
      if (bound != nullptr && node.is_variable()) {
        const auto edge = bound->find(variables++);
        if (edge == bound->end()) Fail("its body reads '{}', which it is not given", node.name);
        firsts.push_back(edge->second);
      } else if (std::optional<Edges> outputs = IsLoop(node) ? AddLoop(node) : std::nullopt) {
        listed[static_cast<int>(firsts.size())] = *std::move(outputs);
        firsts.emplace_back();
      } else {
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
  std::optional<Edges> AddLoop(const SymbolNode& node) {
    try {
      const Loop loop(node);
      if (const auto length = LengthOf(result_, node.inputs[0], options_)) {
        return AddSteps(node, loop, *length);
      }
      // The graph may yet be cut before the loop.
      if (!options_.outputs.empty()) return std::nullopt;
      Fail(
          "the number of its steps is unknown. Give the shapes of the model's inputs with --shape");
    } catch (const Error& error) {
      Fail("node '{}' ({}): {}", node.name, node.op, error.what());
    }
  }

  Edges AddSteps(const SymbolNode& node, const Loop& loop, int64_t length) {
    const Symbol& body = node.subgraphs[0];
    const std::string count = std::to_string(length);
    Edges inputs = node.inputs;
    for (size_t i = 0; i < loop.data_count; ++i) {
      const Attrs attrs{{"axis", "0"}, {"num_outputs", count}, {"squeeze_axis", "True"}};
      inputs[i] = result_.Add({"SliceChannel", node.name + "_steps", attrs, {inputs[i]}});
    }
    std::vector<Edges> results(body.heads.size() - loop.state_count);
    for (int64_t step = 0; step < length; ++step) {
      if (result_.nodes.size() > kMostNodes) Fail("its {} steps make too large a graph", length);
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
};

}  // namespace

Symbol UnrollLoops(Symbol symbol, const LoadOptions& options) {
  if (std::none_of(symbol.nodes.begin(), symbol.nodes.end(), IsLoop)) return symbol;
  Unroller unroller(symbol, options);
  Edges heads = unroller.AddNodes(symbol, nullptr, "");
  return std::move(unroller).Finish(std::move(heads));
}

}  // namespace requant::mxnet
