#pragma once

// From a float graph and its statistics to a quantized graph.

#include <set>
#include <string>
#include <vector>

#include "graph_pass/recipe.h"
#include "quantize/equalize/equalize.h"
#include "quantize/ranges/tensor_ranges.h"
#include "quantize/recipe/choose_nodes.h"
#include "quantize/recipe/exclusions.h"
#include "quantize/statistics/coverage.h"
#include "quantize/statistics/statistics.h"

namespace requant {

/// The tensors and nodes to which repair has given more precision.
struct Repairs {
  std::map<std::string, Range> narrowed;
  std::set<std::string> by_rows;
  std::set<std::string> in_float;
};

/// Every decision, before any weight is touched.
struct Decisions {
  NodeChoice nodes;
  Recipe recipe;
};

/// Its arguments must outlive it.
class Builder {
 public:
  Builder(const Graph& graph, const Statistics& statistics, const QuantizeOptions& options,
          const Exclusions& exclusions);

  const Graph& graph() const { return graph_; }
  const Statistics& statistics() const { return statistics_; }
  const TargetTraits& target() const { return target_; }
  const TensorRanges& ranges() const { return ranges_; }

  Decisions Decide(const Repairs& repairs) const;
  /// About the tensors that need a range. Throws if one can have none.
  std::vector<std::string> Warnings(const NodeChoice& nodes) const;
  /// Adds ranges to the recipe for the tensors that it adds.
  Rescaled Rescale(Decisions& decisions) const;
  /// `metadata` is that of the float model.
  Model Build(Decisions decisions, Metadata metadata) const;

 private:
  std::optional<std::string> Objection(const Node& node) const;
  NodeChoice ChooseNodesFor(const Repairs& repairs) const;
  Recipe RecipeFor(const NodeChoice& nodes,
                   const std::function<std::optional<Range>(const std::string&)>& range_of) const;
  std::map<std::string, ZeroReach> TraceZeros() const;
  void DropSlowParts();
  bool OneRangeLosesTooMuch(const Node& layer) const;

  const Graph& graph_;
  const Statistics& statistics_;
  const QuantizeOptions& options_;
  const Exclusions& exclusions_;
  const TargetTraits& target_;
  FloatLayers float_layers_;
  TensorRanges ranges_;
  bool has_attention_;
  /// By the names of the nodes that it reaches.
  std::map<std::string, ZeroReach> zero_reach_;
  NodeChoice candidates_;
  std::vector<std::string> slow_layers_;

  // Repair asks for the same ones many times.
  mutable std::map<std::string, bool> loses_too_much_;
};

}  // namespace requant
