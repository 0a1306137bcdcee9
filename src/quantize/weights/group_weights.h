#pragma once

// Carries out the schemes whose weights are in groups.

#include <set>
#include <string>
#include <vector>

#include "quantize/weights/round_groups.h"
#include "quantize/weights/round_weights.h"

namespace requant {

/// One matrix, and all the nodes that read it with the same bits and groups: layers that share
/// their weight, and the embeddings that are tied to them. It points into the recipe.
struct GroupedMatrix {
  const Node* weight;
  kernel::GroupShape shape;
  /// The layers come first. Their data has been scaled by `scaling`, and so has `weight`.
  std::vector<const Node*> readers;
  const ChannelScaling* scaling;

  double size() const { return static_cast<double>(shape.rows) * static_cast<double>(shape.cols); }
};

std::vector<GroupedMatrix> GroupedMatricesOf(const Recipe& recipe);

RoundedGroups RoundMatrix(const GroupedMatrix& matrix, const Recipe& recipe,
                          RoundedWeightsCache& cache);

/// The bias that a layer takes with those weights. It has no data if there is none.
Tensor CorrectedBias(const Graph& graph, const Node& layer, const RoundedGroups& rounded);
/// What the rows that an embedding takes must be multiplied with. It has no data if nothing.
Tensor GainsOfTable(const GroupedMatrix& matrix);

/// Replaces the nodes that the recipe has in groups, which `graph` still has in float. `scaled` is
/// as for ShareTiedTables.
Graph GroupWeights(const Graph& graph, const Recipe& recipe, RoundedWeightsCache& cache,
                   std::set<std::string>& scaled);

}  // namespace requant
