#pragma once

#include <set>
#include <string>

#include "requant/plugin/graph.h"
#include "requant/recipe.h"

namespace requant {

/// Whether a layer's weight is the table, but for the scaling of the layer's data.
bool IsTiedTo(const Tensor& table, const Tensor& weight, const ChannelScaling& scaling);

/// Has an embedding read the codes of the layer whose weight is its table, as in a language model.
/// `graph` is what RoundWeights made of `recipe`. If that layer's data is scaled by channel, so
/// are the rows that the embedding takes: it is added to `scaled`, and a product restores them.
Graph ShareTiedTables(const Graph& graph, const Recipe& recipe, std::set<std::string>& scaled);

}  // namespace requant
