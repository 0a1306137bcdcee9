#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "quantize/recipe/target.h"
#include "requant/plugin/graph.h"
#include "requant/quantize.h"

namespace requant {

/// For each node of a float graph its quantized twin, if it is to run on codes with one range.
using Twins = std::vector<std::optional<Node>>;

struct NodePolicy {
  QuantizeMode mode;
  const TargetTraits& target;
  /// The nodes that repair leaves in float.
  const std::set<std::string>& spared;
  /// Whether a layer should take a range for each row. `from_image` tells that its data are codes
  /// from a convolution, which would have to go to float first.
  std::function<bool(const Node& layer, bool from_image)> wants_rows;
};

/// By node.
struct NodeChoice {
  Twins twins;
  /// These take floats and give floats, and have no twin above.
  std::vector<bool> by_rows;
  /// Why a node that has a quantized form stays in float.
  std::vector<std::string> reasons;

  bool is_quantized(int id) const { return twins[id] || by_rows[id]; }
};

/// All the nodes that can be quantized. `objection` says why one must stay in float, or nothing.
NodeChoice FindCandidates(const Graph& graph, const TargetTraits& target,
                          const std::function<std::optional<std::string>(const Node&)>& objection);

NodeChoice ChooseNodes(const Graph& graph, NodeChoice candidates, const NodePolicy& policy);

/// Whether a twin's result is the exact int32 sums of a product.
bool GivesSums(const Node& twin);

/// The inputs of node `id` that its twin takes as codes.
std::vector<Edge> QuantizedInputs(const Graph& graph, const Twins& twins, int id);

}  // namespace requant
