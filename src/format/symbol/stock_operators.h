#pragma once

// What stock MXNet 1.9.1 takes.

#include <optional>
#include <string>

#include "requant/plugin/graph.h"

namespace requant::mxnet {

/// As in "has no such operator", if it lacks the node's operator, an attribute or such a value.
std::optional<std::string> WhatStockLacks(const Node& node);

/// Spells out the attributes that it insists on, and that have a default here.
Graph WithRequiredAttributes(Graph graph);

/// Throws for a node of a float model that it lacks, and that quantizing for it would leave as it
/// is.
void RequireStockHasOperators(const Graph& graph);

/// Throws unless it can run the float nodes of the graph, and hold their tensors.
void RequireStockCanRun(const Graph& graph);

}  // namespace requant::mxnet
