#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "requant/plugin/graph.h"

namespace requant::test {

/// Evaluates a node, also a BatchNorm with ReLU, which has no forward of its own.
std::vector<Tensor> ResultsOf(const Node& node, const std::vector<Tensor>& inputs);

/// Runs a graph node by node, with no pass, plan or arena.
std::vector<NamedTensor> Interpret(const Graph& graph, const Feed& feed);

/// What a float graph gives, and how far 8 bits may move that. No one tolerance suits all graphs,
/// since some magnify errors. So it is measured, with noise of one step on each tensor.
class Yardstick {
 public:
  /// The steps are those for all the feeds, and the outputs those of the first.
  Yardstick(const Graph& graph, const std::vector<Feed>& feeds);

  const std::vector<NamedTensor>& exact() const { return exact_; }

  /// Whether the outputs have the same names and shapes, and each differs by at most `factor`
  /// times what the noise did to it.
  testing::AssertionResult Near(const std::vector<NamedTensor>& actual,
                                const std::vector<NamedTensor>& expected, double factor) const;

 private:
  std::vector<NamedTensor> exact_;
  std::vector<double> noise_;  // By output, as energy.
};

}  // namespace requant::test
