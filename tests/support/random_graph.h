#pragma once

#include <string>
#include <vector>

#include "requant/requant.h"

namespace requant::test {

/// A float model with the oddities of real files, and a way to quantize it.
struct RandomGraph {
  Model model;
  /// The first is the one to test on, so that no range is too narrow for it.
  std::vector<Batch> batches;
  QuantizeOptions options;
  /// As they were before the builder made them unique.
  std::vector<std::string> given_names;

  const Feed& feed() const { return batches[0].feed; }
};

enum class Naming {
  kAwkward,  ///< Repeated, empty, or like those that passes make up.
  kPlain,
};

/// The seed decides all but the names.
RandomGraph MakeRandomGraph(unsigned seed, Naming naming = Naming::kAwkward);

/// One line for each node and output.
std::string Listing(const Graph& graph);

}  // namespace requant::test
