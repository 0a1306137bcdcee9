#pragma once

// Where 8 bits would do harm whatever the range: an index would move, one range for logits and
// a mask's huge negative values would leave nothing of the logits, and a logarithm would show that
// the quiet bands of a spectrum are gone.

#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// Marks the nodes that indices pass through.
std::vector<bool> FindIndexSources(const Graph& graph);

/// Marks each product with constants of which none is negative, such as mel filters, if a logarithm
/// follows before the next product; and all on the way there.
std::vector<bool> FindFilterBanks(const Graph& graph);

/// Marks all from the last product up to and with a softmax, if a mask may be applied on the way.
std::vector<bool> FindMaskedLogits(const Graph& graph);

/// Marks each such softmax whose logits are a product of two activations.
std::vector<bool> FindMaskedAttention(const Graph& graph);

/// Has each of those give the same bits however many masked positions follow the others.
Graph WithPaddedSums(const Graph& graph);

}  // namespace requant
