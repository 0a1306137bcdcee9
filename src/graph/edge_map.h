#pragma once

#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// One value for each tensor of a graph.
template <class T>
class EdgeMap {
 public:
  explicit EdgeMap(const Graph& graph) {
    size_t count = 0;
    for (const Node& node : graph.nodes) {
      first_.push_back(count);
      count += node.num_outputs;
    }
    values_.resize(count);
  }

  T& operator[](Edge edge) { return values_[first_[edge.node] + edge.index]; }
  const T& operator[](Edge edge) const { return values_[first_[edge.node] + edge.index]; }

  /// The values of a node's inputs.
  std::vector<T> Gather(const std::vector<Edge>& edges) const {
    std::vector<T> values;
    values.reserve(edges.size());
    for (const Edge edge : edges) values.push_back((*this)[edge]);
    return values;
  }

 private:
  std::vector<size_t> first_;
  std::vector<T> values_;
};

}  // namespace requant
