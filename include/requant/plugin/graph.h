#pragma once

// Nodes and graphs. Like all of plugin/, this header is tied to one version of requant.

#include <any>
#include <map>
#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "requant/tensor.h"

namespace requant {

class Op;

using Attrs = std::map<std::string, std::string>;

/// One output of one node.
struct Edge {
  int node = -1;
  int index = 0;

  bool operator==(const Edge& other) const { return node == other.node && index == other.index; }
  bool operator!=(const Edge& other) const { return !(*this == other); }
  bool operator<(const Edge& other) const {
    return node != other.node ? node < other.node : index < other.index;
  }
};

/// Nodes that run only when the node that holds them says so: a branch, or the body of a loop. They
/// may read the tensors around them, but only their holder reads theirs.
struct Subgraph {
  /// What the holder sets anew each time.
  std::vector<Edge> arguments;
  /// The calls, in their order, without those of further subgraphs.
  std::vector<int> nodes;
  /// What the holder gets. The first ones are the arguments for the next time.
  std::vector<Edge> results;
};

/// A call of an operator, or a variable: an input of the model or a parameter.
struct Node {
  std::string name;

  const Op* op = nullptr;  ///< Null for a variable.
  Attrs attrs;
  std::vector<std::any> params;  ///< `attrs`, parsed into the operator's parameter structs.
  std::vector<Edge> inputs;
  int num_outputs = 1;

  /// GraphBuilder::Finish sets these two. The subgraphs' arguments and results are also the last of
  /// `inputs`, so whoever follows the data passes through them.
  std::vector<Subgraph> subgraphs;
  std::optional<int> holder;  ///< The node in one of whose subgraphs this one is.

  bool is_parameter = false;
  /// A parameter's elements. It has none where the model came without its parameter file.
  Tensor value;
  /// What is known of a variable. An input's shape is a default, and may hold Shape::kOpen.
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  /// What a file calls the open extents of an input: none, or a name or "" for each axis.
  std::vector<std::string> axis_names;
  /// What an input is in a run that leaves it out, if it has data. Unlike `value`, it is no
  /// constant.
  Tensor default_value;

  static Node Input(std::string name, std::optional<DType> dtype = {},
                    std::optional<Shape> shape = {});
  static Node Parameter(std::string name, const Tensor& value);
  /// Parses `attrs`, and throws for an unknown operator or attribute. GraphBuilder checks `inputs`.
  static Node Call(const std::string& op, std::string name, Attrs attrs,
                   std::vector<Edge> inputs = {});

  bool is_input() const { return op == nullptr && !is_parameter; }
  bool is_constant() const { return value.has_data(); }
  /// Whether the node calls the operator of this name, which is not an alias.
  bool Is(const char* op_name) const;

  template <class Param>
  const Param* find_param() const {
    for (const std::any& param : params) {
      if (const auto* found = std::any_cast<Param>(&param)) return found;
    }
    return nullptr;
  }
  template <class Param>
  const Param& param() const {
    const auto* found = find_param<Param>();
    if (found == nullptr) throw std::bad_any_cast();
    return *found;
  }
};

struct Output {
  std::string name;
  Edge edge;
  /// What a file declares, kept for the next file. Nothing checks it.
  std::optional<Shape> shape = {};
  std::vector<std::string> axis_names = {};
};

/// Owns all nodes, those of subgraphs too. Every node stands after its inputs, and no two have the
/// same name.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Output> outputs;

  int size() const { return static_cast<int>(nodes.size()); }
  const Node& producer(Edge edge) const { return nodes[edge.node]; }
  /// MXNet's name for a tensor: a variable's own, or as in "conv0_output".
  std::string TensorName(Edge edge) const;
};

/// The one way to make a graph, for readers and passes alike.
class GraphBuilder {
 public:
  /// Appends a node whose inputs were added before, and returns its first output.
  Edge Add(Node node);
  Edge Call(const std::string& op, std::string name, std::vector<Edge> inputs, Attrs attrs = {});
  Edge Parameter(std::string name, const Tensor& value);

  /// Valid until the next node is added.
  const Node& producer(Edge edge) const { return graph_.producer(edge); }

  /// Drops what no output needs, except inputs, and makes names unique; inputs keep theirs.
  /// An output without a name gets its tensor's. Each call goes into the innermost subgraph that
  /// holds all its readers.
  Graph Finish(std::vector<Output> outputs) &&;

 protected:
  Graph graph_;
};

}  // namespace requant
