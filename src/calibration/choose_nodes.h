#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "calibration/target.h"
#include "requant/plugin/graph.h"
#include "requant/quantize.h"

namespace requant {

/// For each node of a float graph its quantized twin, if it is to run in int8.
using Twins = std::vector<std::optional<Node>>;

Twins ChooseNodes(const Graph& graph, QuantizeMode mode, const TargetTraits& target,
                  const std::function<bool(const Node&)>& is_excluded);

/// Whether a twin's result is the exact int32 sums of a product.
bool GivesSums(const Node& twin);

/// The inputs of node `id` that its twin takes as codes.
std::vector<Edge> QuantizedInputs(const Graph& graph, const Twins& twins, int id);

}  // namespace requant
