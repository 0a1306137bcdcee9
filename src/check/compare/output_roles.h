#pragma once

// What the outputs of a graph stand for, as far as the nodes that make them show it.

#include <string>
#include <vector>

#include "requant/compare.h"
#include "requant/plugin/graph.h"

namespace requant {

struct OutputRole {
  OutputKind kind = OutputKind::kValues;
  /// The result of a bare layer is taken for class scores, but may be anything.
  bool is_presumed = false;
  /// Scores that a softmax made, and not logits.
  bool is_softmax = false;
  bool is_sigmoid = false;
  /// Either of the two.
  bool is_probability = false;
  bool is_stated = false;
  /// Those of the layer that makes it, or 0 if there is none.
  int64_t layer_channels = 0;
};

/// Whether a tensor is (samples, scores, 1, ...).
bool HasScoresBySample(const Shape& shape);

/// The role of each output, given its shape and type in a run on `samples` samples.
std::vector<OutputRole> RolesOfOutputs(const Graph& graph, const std::vector<NamedTensor>& values,
                                       int64_t samples, const OutputKinds& stated);

/// Throws if a kind is stated for an output that the graph does not have.
void RequireOutputs(const Graph& graph, const OutputKinds& stated);

/// The tensors of which an output is joined.
struct JoinedParts {
  /// For each part, whether a sigmoid made it. Empty if the output is not joined.
  std::vector<bool> are_sigmoids;
  /// Which added output has the number of each element's part.
  size_t numbers = 0;
};

/// Adds an output to `graph` for each of those that are joined. Returns an entry for each old one.
std::vector<JoinedParts> AddPartNumbers(Graph& graph);

}  // namespace requant
