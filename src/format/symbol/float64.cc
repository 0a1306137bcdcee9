#include "format/symbol/float64.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "format/checkpoint/checkpoint.h"
#include "graph/edge_map.h"
#include "graph/recurrent_layers.h"
#include "operator/elementwise/elementwise.h"

namespace requant::mxnet {
namespace {

bool NamesFloat64(const Node& node) {
  const auto type = node.attrs.find("dtype");
  return type != node.attrs.end() && type->second == "float64";
}

bool IsCast(const Node& node) {
  return node.Is("Cast") || node.Is("amp_cast") || node.Is("_requant_cast");
}

bool DoesArithmetic(const Node& node) {
  return BinaryOf(node) || FamilyOf<WithScalar>(node) != nullptr;
}

/// For each node, the first of those that it is connected to by edges that pass no cast.
std::vector<int> RegionsBetweenCasts(const Graph& graph) {
  std::vector<int> region(graph.size());
  std::iota(region.begin(), region.end(), 0);
  const auto first_of = [&](int id) {
    while (region[id] != id) id = region[id] = region[region[id]];
    return id;
  };
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (IsCast(node)) continue;
    for (const Edge input : node.inputs) {
      const int ours = first_of(id);
      const int theirs = first_of(input.node);
      region[std::max(ours, theirs)] = std::min(ours, theirs);
    }
  }
  for (int id = 0; id < graph.size(); ++id) region[id] = region[region[id]];
  return region;
}

/// Marks the nodes of the regions in which float64 can make a difference.
std::vector<bool> FindFloat64Regions(const Graph& graph) {
  struct Signs {
    bool float64_data = false;
    bool float64_weights = false;
    bool computes_on_input = false;
  };
  const std::vector<int> region = RegionsBetweenCasts(graph);
  std::vector<Signs> signs(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    Signs& own = signs[region[id]];
    if (node.is_input() ? node.dtype == DType::kFloat64 : NamesFloat64(node) && !HasWeights(node))
      own.float64_data = true;
    if (node.op == nullptr) continue;
    const Names ports = node.op->InputNames(node);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      const Node& source = graph.producer(node.inputs[input]);
      Signs& its = signs[region[node.inputs[input].node]];
      if (source.is_parameter && source.dtype == DType::kFloat64)
        (IsWeightSlot(ports[input]) ? its.float64_weights : its.float64_data) = true;
      if (source.is_input() && !source.dtype && DoesArithmetic(node)) its.computes_on_input = true;
    }
  }
  std::vector<bool> marked(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Signs& own = signs[region[id]];
    marked[id] = own.float64_data || (own.float64_weights && own.computes_on_input);
  }
  return marked;
}

std::optional<DTypes> TypesIfTaken(const Node& node, const DTypes& in) try {
  return InferNodeTypes(node, in);
} catch (const Error&) {
  return std::nullopt;
}

class Float64Settler {
 public:
  explicit Float64Settler(const Graph& graph)
      : graph_(graph), in_region_(FindFloat64Regions(graph)), values_(graph) {}

  Graph Run() && {
    for (int id = 0; id < graph_.size(); ++id)
      graph_.nodes[id].op == nullptr ? AddVariable(id) : AddCall(id);
    std::vector<Output> outputs = graph_.outputs;
    for (Output& output : outputs) {
      const Value value = values_[output.edge];
      output.edge = value.is_float64 ? As(output.edge, DType::kFloat64) : value.edge;
    }
    return std::move(builder_).Finish(std::move(outputs));
  }

 private:
  struct Value {
    Edge edge;
    DType dtype = DType::kFloat32;
    /// In MXNet. The result of a layer is so, though it is held in float32.
    bool is_float64 = false;
    /// The same in the other float type, once that was needed.
    std::optional<Edge> converted = {};
  };

  Edge As(Edge old_edge, DType dtype) {
    Value& value = values_[old_edge];
    if (value.dtype == dtype || !IsFloating(value.dtype)) return value.edge;
    if (value.converted) return *value.converted;
    Node source = graph_.producer(old_edge);
    if (source.is_parameter) {
      source.dtype = dtype;
      if (source.is_constant()) source.value = source.value.As(dtype);
      return value.converted.emplace(builder_.Add(std::move(source)));
    }
    return value.converted.emplace(builder_.Call("_requant_cast",
                                                 Format("{}_{}", source.name, dtype), {value.edge},
                                                 {{"dtype", ToString(dtype)}}));
  }

  void AddVariable(int id) {
    Node node = graph_.nodes[id];
    if (in_region_[id] && !node.dtype) node.dtype = DType::kFloat64;
    if (!in_region_[id] && node.dtype == DType::kFloat64) {
      node.dtype = DType::kFloat32;
      if (node.is_constant()) node.value = node.value.As(DType::kFloat32);
    }
    const DType dtype = node.dtype.value_or(DType::kFloat32);
    values_[{id, 0}] = {builder_.Add(std::move(node)), dtype, dtype == DType::kFloat64};
  }

  /// Whether the node has only the results of layers to work on, and loses no more of them in
  /// float32 than they have lost. It then stays with the layers, and can be quantized with them.
  bool GoesWithLayers(const Node& node) const {
    if (AttrOf<FQuantizedOp>(node) == nullptr || FamilyOf<WithScalar>(node) != nullptr)
      return false;
    const Names ports = node.op->InputNames(node);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (values_[node.inputs[input]].dtype == DType::kFloat64 && !IsWeightSlot(ports[input]))
        return false;
    }
    return true;
  }

  DTypes InputTypes(const Node& node, DType of_floats) const {
    DTypes types;
    for (const Edge input : node.inputs)
      types.push_back(IsFloating(values_[input].dtype) ? of_floats : values_[input].dtype);
    return types;
  }

  void AddCall(int id) {
    Node node = graph_.nodes[id];
    const bool is_named = NamesFloat64(node) && in_region_[id];
    const bool is_cast = IsCast(node);
    const bool reads_float64 = std::any_of(node.inputs.begin(), node.inputs.end(),
                                           [&](Edge input) { return values_[input].is_float64; });
    if (is_cast && is_named) {
      node = Node::Call("_requant_cast", node.name, node.attrs, node.inputs);
    } else if (is_cast && reads_float64) {
      node = Node::Call("Cast", node.name, node.attrs, node.inputs);
    } else if (is_named && !node.inputs.empty() && IsFloating(values_[node.inputs[0]].dtype)) {
      // The result then has the data's type.
      node.attrs.erase("dtype");
      node = Node::Call(node.op->name, node.name, node.attrs, node.inputs);
    }
    const bool keeps_float64 = (is_named || (reads_float64 && !GoesWithLayers(node))) &&
                               !HasWeights(node) &&
                               TypesIfTaken(node, InputTypes(node, DType::kFloat64));
    const DType of_floats = keeps_float64 ? DType::kFloat64 : DType::kFloat32;
    // If it takes neither, the inference of the whole graph will say so.
    const DTypes types = TypesIfTaken(node, InputTypes(node, of_floats))
                             .value_or(DTypes(node.num_outputs, DType::kFloat32));
    const bool is_float64 = is_named || (reads_float64 && node.attrs.count("dtype") == 0);
    for (Edge& input : node.inputs) input = is_cast ? values_[input].edge : As(input, of_floats);
    const int added = builder_.Add(node).node;
    for (int index = 0; index < node.num_outputs; ++index) {
      const DType dtype = types[index];
      values_[{id, index}] = {
          {added, index}, dtype, dtype == DType::kFloat64 || (is_float64 && IsFloating(dtype))};
    }
  }

  const Graph& graph_;
  std::vector<bool> in_region_;
  EdgeMap<Value> values_;
  GraphBuilder builder_;
};

}  // namespace

Graph SettleFloat64(Graph graph) {
  const auto has_float64 = [](const Node& node) {
    return node.dtype == DType::kFloat64 || NamesFloat64(node);
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), has_float64)) return graph;
  return Float64Settler(graph).Run();
}

}  // namespace requant::mxnet
