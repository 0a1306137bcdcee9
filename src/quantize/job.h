#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "quantize/ranges/tensor_ranges.h"
#include "quantize/recipe/exclusions.h"
#include "quantize/recipe/target.h"
#include "quantize/statistics/coverage.h"
#include "quantize/techniques.h"
#include "requant/recipe.h"

namespace requant {

/// The error that rounding one tensor causes at the outputs, as a share of their energy.
struct RoundingNoise {
  double energy;
  bool by_rows;
};

/// What the steps may consult. It holds no decision, and only remembers what is costly to find.
/// Its arguments must outlive it.
class Job {
 public:
  /// `blank` has the float model and its statistics. `calibration_samples` may be empty.
  Job(const Recipe& blank, const QuantizeOptions& given, const Exclusions& exclusions,
      const std::vector<Batch>& calibration_samples);

  /// The operator that computes a node per tensor, without inputs. Null if it has none.
  const Node* QuantizedForm(int id) const;

  /// As it is before any step has changed it.
  const Graph& graph;
  const Statistics& statistics;
  const std::vector<Batch>& samples;
  const QuantizeOptions& options;
  const Techniques techniques;
  const Exclusions& is_excluded;
  const TargetTraits& target;
  const TensorRanges ranges;
  /// By node.
  const std::vector<ZeroReach> zero_reach;

  /// By the names of the tensors that repair has measured.
  mutable std::map<std::string, RoundingNoise> noise;
  /// By layer: whether one range for its data loses too much.
  mutable std::map<int, bool> needs_rows;

 private:
  mutable std::map<int, std::optional<Node>> quantized_forms_;
};

/// A recipe's schemes, by the nodes of the job's graph.
class Schemes {
 public:
  Schemes(const Job& job, const Recipe& recipe);

  Scheme operator[](int id) const { return schemes_[id]; }
  Scheme& operator[](int id) { return schemes_[id]; }
  bool is_quantized(int id) const { return schemes_[id] != Scheme::kFloat; }

  /// The quantized operator of a kPerTensor node. Null for any other.
  const Node* FormOf(int id) const;
  /// The inputs that it takes as codes.
  std::vector<Edge> CodeInputs(int id) const;
  /// Whether its result is the exact int32 accumulators of a product.
  bool GivesAccumulators(int id) const;

 private:
  const Job* job_;
  std::vector<Scheme> schemes_;
};

}  // namespace requant
