#pragma once

// Each pass is a pure function from graph to graph, and keeps the names of inputs and outputs.

#include <functional>

#include "graph_pass/recipe.h"
#include "requant/plugin/graph.h"

namespace requant {

/// Removes the nodes that hand their input on at inference, such as Dropout.
Graph DropIdentities(const Graph& graph);

/// Replaces the operators that are shorthand for others.
Graph SpellOut(const Graph& graph);

/// Computes the nodes that read only parameters.
Graph FoldConstants(const Graph& graph);

/// Moves a BatchNorm into the weight and bias of the layer that feeds only it. The layer keeps its
/// name.
Graph FoldBatchNorm(const Graph& graph);

/// All of the above.
Graph Simplify(const Graph& graph);

/// Makes one node of elementwise nodes that together are a function of one tensor, however a file
/// spells hard-swish, GELU or their like. It keeps the last one's name, and every bit of the
/// result.
Graph MergeFunctions(const Graph& graph,
                     const std::function<bool(const Node&)>& stays_apart = nullptr);

/// Replaces the recipe's nodes by their quantized twins, with conversions at the borders. The
/// result runs as it is, taking its ranges at run time.
Graph QuantizeGraph(const Graph& graph, const Recipe& recipe);

/// Where a GELU's result is only rounded to 8 bits by rows, takes one that is four times as fast
/// and within 0.0002.
Graph CoarsenGelu(const Graph& graph);

/// Writes the recipe's ranges into a graph that QuantizeGraph made.
Graph SetCalibrationTable(const Graph& graph, const Recipe& recipe);

/// Joins each layer with the add, rounding and clamp that follow it. No integer changes.
Graph Fuse(const Graph& graph, bool float_layers_too = true);

/// Joins a quantized add that no layer took with the ReLU that follows it. No integer changes.
Graph FuseRelu(const Graph& graph);

/// The attribute in which QuantizeGraph names the float tensor whose range a node is to get.
inline constexpr const char* kCalibratesAttr = "__calibrates__";

}  // namespace requant
