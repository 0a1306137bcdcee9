#pragma once

// From a float graph and its statistics to a quantized graph.

#include <set>
#include <string>
#include <vector>

#include "calibration/choose_nodes.h"
#include "calibration/exclusions.h"
#include "calibration/rescale.h"
#include "calibration/statistics.h"
#include "graph_pass/recipe.h"

namespace requant {

/// The nodes to which repair has given more precision.
struct Repairs {
  std::set<std::string> by_rows;
  std::set<std::string> in_float;
};

/// Every decision, before any weight is touched.
struct Decisions {
  NodeChoice nodes;
  Recipe recipe;
  std::vector<std::string> warnings;
};

/// Its arguments must outlive it.
class Builder {
 public:
  Builder(const Graph& graph, const Statistics& statistics, const QuantizeOptions& options,
          const Exclusions& exclusions);

  const Graph& graph() const { return graph_; }
  const Statistics& statistics() const { return statistics_; }
  const TargetTraits& target() const { return target_; }

  Decisions Decide(const Repairs& repairs) const;
  /// Adds ranges for the tensors that it adds.
  Rescaled Rescale(Recipe& recipe) const;
  Graph Build(Recipe recipe) const;

 private:
  std::optional<std::string> Objection(const Node& node, const Repairs& repairs) const;
  bool Calibrates() const;
  std::optional<Range> RangeOf(const std::string& tensor) const;
  bool OneRangeLosesTooMuch(const Node& layer) const;

  const Graph& graph_;
  const Statistics& statistics_;
  const QuantizeOptions& options_;
  const Exclusions& exclusions_;
  const TargetTraits& target_;
  bool has_attention_;
  // Repair asks for the same ones many times.
  mutable std::map<std::string, Range> ranges_;
  mutable std::map<std::string, bool> loses_too_much_;
};

}  // namespace requant
