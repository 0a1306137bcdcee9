#include "format/symbol/loops.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "format/file/limits.h"
#include "format/symbol/control_flow.h"
#include "format/symbol/recurrent.h"
#include "format/symbol/symbol_graph.h"
#include "graph/inference/inference.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

using Edges = std::vector<Edge>;

/// As many as a split has parts.
constexpr int64_t kMostSteps = 65536;

/// What a subgraph's variables stand for, by their places.
using Bindings = std::map<size_t, Edge>;

bool HoldsControlFlow(const SymbolNode& node) {
  return node.op == "_foreach" || node.op == "_npx_foreach" || node.op == "_while_loop" ||
         node.op == "_cond";
}

Bindings BindingsOf(const Edges& inputs, const Places& places) {
  Bindings bound;
  for (size_t variable = 0; variable < places.size(); ++variable) {
    bound[variable] = inputs[places[variable]];
  }
  return bound;
}

Edges FirstOutputs(Edge first, size_t count) {
  Edges outputs(count, first);
  for (size_t index = 0; index < count; ++index) outputs[index].index = static_cast<int>(index);
  return outputs;
}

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

class ControlFlowTranslator {
 public:
  ControlFlowTranslator(Symbol header, const LoadOptions& options)
      : options_(options), result_(std::move(header)) {
    result_.nodes.clear();
  }

  /// Adds a symbol's nodes, and returns its heads. A subgraph has `bound` for its variables.
  Edges AddNodes(const Symbol& symbol, const Bindings* bound, const std::string& suffix) {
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
    size_t variables = 0;
    firsts.reserve(symbol.nodes.size());
    for (const SymbolNode& source : symbol.nodes) {
      SymbolNode node{source.op, source.name + suffix, source.attrs, mapped(source.inputs)};
      if (bound != nullptr && node.is_variable()) {
        const auto edge = bound->find(variables++);
        if (edge == bound->end()) Fail("its body reads '{}', which it is not given", node.name);
        firsts.push_back(edge->second);
      } else if (HoldsControlFlow(node)) {
        listed[static_cast<int>(firsts.size())] = AddHolder(source, node, suffix);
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
  Edges AddHolder(const SymbolNode& source, const SymbolNode& node, const std::string& suffix) {
    try {
      // The condition of a _while_loop is added twice, with all that it holds.
      if (static_cast<int64_t>(result_.nodes.size()) > kMostNodes) {
        Fail("it makes a graph of more than {} nodes, which is the limit", kMostNodes);
      }
      if (node.op == "_cond") return AddCond(source, node, suffix);
      return node.op == "_while_loop" ? AddWhile(source, node, suffix)
                                      : AddForeach(source, node, suffix);
    } catch (const Error& error) {
      Fail("node '{}' ({}): {}", node.name, node.op, error.what());
    }
  }

  Edges AddCond(const SymbolNode& source, const SymbolNode& node, const std::string& suffix) {
    const std::vector<Places> ports = CondPorts(source);
    Edges inputs;
    for (size_t part = 0; part < ports.size(); ++part) {
      const Bindings bound = BindingsOf(node.inputs, ports[part]);
      for (const Edge head : AddNodes(source.subgraphs[part], &bound, suffix))
        inputs.push_back(head);
    }
    const size_t count = source.subgraphs[1].heads.size();
    const Attrs attrs{{"num_outputs", std::to_string(count)}};
    return FirstOutputs(result_.Add({"_requant_if", node.name, attrs, inputs}), count);
  }

  /// MXNet tests the condition ahead of each step, and we ahead of the first and after each.
  Edges AddWhile(const SymbolNode& source, const SymbolNode& node, const std::string& suffix) {
    const WhilePorts ports(source);
    Edges inputs = node.inputs;
    const auto test = [&](const std::string& ending) {
      const Bindings bound = BindingsOf(inputs, ports.condition_inputs);
      return AddNodes(source.subgraphs[0], &bound, ending)[0];
    };
    const Edge count = AddWholeNumber(node.name + "_count", ports.most_steps);
    const Edge condition = test(suffix);
    Bindings bound = BindingsOf(inputs, ports.body_inputs);
    Edges states;
    states.reserve(ports.states.size());
    for (const size_t variable : ports.states) {
      states.push_back(bound[variable] = AddState(node, bound[variable]));
    }
    ++open_loops_;
    Edges heads = AddNodes(source.subgraphs[1], &bound, suffix);
    for (size_t i = 0; i < states.size(); ++i) {
      inputs[ports.body_inputs[ports.states[i]]] = heads[heads.size() - states.size() + i];
    }
    const Edge next_condition = test(suffix + "_next");
    --open_loops_;
    return AddLoop(node, {count, condition}, states, std::move(heads), next_condition);
  }

  Edges AddForeach(const SymbolNode& source, const SymbolNode& node, const std::string& suffix) {
    const ForeachPorts ports(source);
    const Symbol& body = source.subgraphs[0];
    // Inside a loop that stays one, shapes may change from step to step.
    if (open_loops_ > 0) return AddOpenForeach(node, body, ports, suffix);
    const auto [known, is_new] = lengths_.emplace(&source, std::nullopt);
    if (is_new) known->second = LengthOf(result_, node.inputs[0], options_);
    const std::optional<int64_t> length = known->second;
    if (!length) return AddOpenForeach(node, body, ports, suffix);
    if (is_new) CountSteps(body, *length);
    repeats_ *= *length;
    Edges outputs = AddSteps(node, body, ports, *length);
    repeats_ /= *length;
    return outputs;
  }

  Edges AddOpenForeach(const SymbolNode& node, const Symbol& body, const ForeachPorts& ports,
                       const std::string& suffix) {
    const auto add = [&](const char* op, const char* ending, Attrs attrs, Edges inputs) {
      return result_.Add({op, node.name + ending, std::move(attrs), std::move(inputs)});
    };
    const Edge shape = add("shape_array", "_shape", {}, {node.inputs[0]});
    const Edge count =
        add("slice_axis", "_count", {{"axis", "0"}, {"begin", "0"}, {"end", "1"}}, {shape});
    const Edge holds = AddWholeNumber(node.name + "_condition", 1);
    const Edge step = AddState(node, AddWholeNumber(node.name + "_first_step", 0));
    Edges states;
    Bindings bound;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Edge input = node.inputs[i];
      if (i < ports.data_count) {
        input = add("take", "_row", {{"mode", "raise"}}, {input, step});
        input = add("SliceChannel", "_slice",
                    {{"axis", "0"}, {"num_outputs", "1"}, {"squeeze_axis", "True"}}, {input});
      } else if (i < ports.data_count + ports.state_count) {
        states.push_back(input = AddState(node, input));
      }
      bound[ports.variables[i]] = input;
    }
    ++open_loops_;
    Edges heads = AddNodes(body, &bound, suffix);
    --open_loops_;
    states.push_back(step);
    heads.push_back(add("elemwise_add", "_next_step", {}, {step, holds}));
    Edges outputs = AddLoop(node, {count, holds}, states, std::move(heads), holds);
    outputs.pop_back();
    return outputs;
  }

  Edge AddWholeNumber(const std::string& name, int64_t value) {
    const Attrs attrs{{"shape", "(1,)"}, {"dtype", "int64"}, {"value", std::to_string(value)}};
    return result_.Add({"_full", name, attrs, {}});
  }

  Edge AddState(const SymbolNode& loop, Edge first) {
    return result_.Add({"_requant_loop_state", loop.name + "_state", {}, {first}});
  }

  /// `inputs` are the count and the first condition. `heads` end in the next states.
  Edges AddLoop(const SymbolNode& node, Edges inputs, const Edges& states, Edges heads,
                Edge next_condition) {
    const size_t own = inputs.size();
    // Variables belong to no subgraph anyway, and a weight must have no reader but its layer.
    std::copy_if(node.inputs.begin(), node.inputs.end(), std::back_inserter(inputs),
                 [&](Edge input) { return !result_.nodes[input.node].is_variable(); });
    const Attrs attrs{{"num_captures", std::to_string(inputs.size() - own)},
                      {"num_states", std::to_string(states.size())},
                      {"num_scans", std::to_string(heads.size() - states.size())},
                      {"padded", node.op == "_while_loop" ? "True" : "False"}};
    std::rotate(heads.begin(), heads.end() - static_cast<std::ptrdiff_t>(states.size()),
                heads.end());
    inputs.insert(inputs.end(), states.begin(), states.end());
    inputs.insert(inputs.end(), heads.begin(), heads.end());
    inputs.push_back(next_condition);
    return FirstOutputs(result_.Add({"_requant_loop", node.name, attrs, inputs}), heads.size());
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

  Edges AddSteps(const SymbolNode& node, const Symbol& body, const ForeachPorts& loop,
                 int64_t length) {
    const std::string count = std::to_string(length);
    Edges inputs = node.inputs;
    for (size_t i = 0; i < loop.data_count; ++i) {
      const Attrs attrs{{"axis", "0"}, {"num_outputs", count}, {"squeeze_axis", "True"}};
      inputs[i] = result_.Add({"SliceChannel", node.name + "_steps", attrs, {inputs[i]}});
    }
    std::vector<Edges> results(body.heads.size() - loop.state_count);
    for (int64_t step = 0; step < length; ++step) {
      Bindings bound;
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
  int open_loops_ = 0;
};

}  // namespace

Symbol TranslateControlFlow(Symbol symbol, const LoadOptions& options) {
  if (std::none_of(symbol.nodes.begin(), symbol.nodes.end(), HoldsControlFlow)) return symbol;
  ControlFlowTranslator translator(symbol, options);
  Edges heads = translator.AddNodes(symbol, nullptr, "");
  return std::move(translator).Finish(std::move(heads));
}

}  // namespace requant::mxnet
