#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/rewrite.h"
#include "quantize/ranges/tensor_ranges.h"
#include "quantize/recipe/exclusions.h"
#include "quantize/recipe/target.h"
#include "quantize/statistics/coverage.h"
#include "quantize/techniques.h"
#include "quantize/weights/round_weights.h"
#include "requant/recipe.h"

namespace requant {

/// The error that rounding one tensor to 8 bits causes at the outputs, as a share of their energy.
struct RoundingNoise {
  double per_tensor;
  double per_row;
};

/// What the steps may consult. It holds no decision, and only remembers what is costly to find.
/// Its arguments must outlive it.
class Job {
 public:
  /// `blank` has the float model and its statistics. `calibration_samples` may be empty.
  Job(const Recipe& blank, const QuantizeOptions& given, const Exclusions& exclusions,
      const std::vector<Batch>& calibration_samples);

  /// The operator that computes a node in a scheme, without inputs. Null if it has none.
  const Node* QuantizedForm(int id, Scheme scheme = Scheme::kPerTensor) const;

  /// As it is before any step has changed it.
  const Graph& graph;
  const Readers readers;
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
  /// By node: what 4-bit weights there alone do to the outputs.
  mutable std::map<std::string, double> weight_noise;
  mutable RoundedWeightsCache rounded_weights;
  /// By layer: whether one range for its data loses too much.
  mutable std::map<int, bool> needs_rows;

 private:
  mutable std::map<std::pair<int, Scheme>, std::optional<Node>> quantized_forms_;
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
