#pragma once

// Each pass is a pure function from graph to graph, and keeps the names of inputs and outputs.

#include <functional>

#include "requant/plugin/graph.h"
#include "requant/recipe.h"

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

/// The node, without inputs, that computes a float one in a scheme other than kFloat.
std::optional<Node> QuantizedFormOf(const Node& node, Scheme scheme);

/// Replaces the nodes of the recipe's model by the quantized operators of their schemes, with
/// conversions at the borders. Recurrent layers have a pass of their own.
Graph ApplySchemes(const Recipe& recipe);

/// Writes the ranges into the nodes that round those tensors. Without zero points, one that
/// may be negative becomes int8.
Graph SetCalibrationTable(const Graph& graph, const Ranges& table, bool has_zero_points);

/// Joins each layer with the add, rounding and clamp that follow it. No integer changes.
Graph Fuse(const Graph& graph, bool float_layers_too = true);

/// Joins a quantized layer that gives floats with the function and the quantizer that follow it.
/// No bit changes.
Graph FuseTails(const Graph& graph);

/// Joins a quantizer by rows with the batch norm ahead of it. No bit changes.
Graph FuseSmoothing(Graph graph);

/// Joins a quantized add that no layer took with the ReLU that follows it. No integer changes.
Graph FuseRelu(const Graph& graph);

}  // namespace requant
