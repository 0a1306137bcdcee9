#include "quantize/repair/weight_bits.h"

#include <algorithm>
#include <tuple>

#include "core/threads.h"
#include "graph/forward.h"
#include "graph/node_error.h"
#include "graph/recurrent_layers.h"
#include "operator/quantization/grouped.h"
#include "quantize/repair/sensitivity.h"
#include "quantize/steps.h"
#include "quantize/tuning.h"
#include "quantize/weights/group_weights.h"

namespace requant {
namespace {

using Matrices = std::vector<const GroupedMatrix*>;

/// Computes the readers of some matrices again, as they will be once those are rounded.
class GroupRounder final : public Executor::Observer {
 public:
  GroupRounder(const Recipe& recipe, const Matrices& matrices, RoundedWeightsCache& cache) {
    for (const GroupedMatrix* matrix : matrices) {
      const RoundedGroups rounded = RoundMatrix(*matrix, recipe, cache);
      for (const Node* reader : matrix->readers) {
        const Tensor bias =
            AtNode(*reader, [&] { return CorrectedBias(recipe.model.graph(), *reader, rounded); });
        Reader& form = readers_[reader->name];
        form.node = GroupedFormOf(*reader, rounded.weights, bias.has_data());
        form.inputs = {Tensor(), rounded.weights.codes, rounded.weights.grids};
        if (bias.has_data()) form.inputs.insert(form.inputs.begin() + 2, bias);
        if (!HasWeights(*reader)) form.gains = GainsOfTable(*matrix);
      }
    }
  }

  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    const auto found = readers_.find(call.node.name);
    if (step.changes_layout || found == readers_.end()) return;
    const Reader& form = found->second;
    std::vector<Tensor> inputs = form.inputs;
    inputs[0] = call.in[0];
    Tensor result = Evaluate(form.node, inputs)[0];
    if (form.gains.has_data()) {
      result = Evaluate(Node::Call("broadcast_mul", "unscale", {}), {result, form.gains})[0];
    }
    Copy(result, call.out[0]);
  }

 private:
  struct Reader {
    Node node;
    std::vector<Tensor> inputs;
    Tensor gains;
  };
  std::map<std::string, Reader> readers_;
};

/// Those that have the same part in the blocks of a network, such as all that make an attention's
/// values: they have one shape, and one place among the layers that read the same data.
std::vector<Matrices> ByRole(const std::vector<GroupedMatrix>& matrices) {
  std::map<Edge, int> reads;
  std::map<std::tuple<int64_t, int64_t, int, size_t>, Matrices> by_role;
  std::map<Edge, int> siblings;
  for (const GroupedMatrix& matrix : matrices) ++siblings[matrix.readers[0]->inputs[0]];
  for (const GroupedMatrix& matrix : matrices) {
    const Edge data = matrix.readers[0]->inputs[0];
    by_role[{matrix.shape.rows, matrix.shape.cols, reads[data]++, siblings[data]}].push_back(
        &matrix);
  }
  std::vector<Matrices> roles;
  roles.reserve(by_role.size());
  for (auto& [role, members] : by_role) roles.push_back(std::move(members));
  return roles;
}

/// Notes the noise for each weight. A large model has too many matrices to give each a run, so
/// neighbours that have the same role are measured together.
void MeasureWeightNoise(const Job& job, const Recipe& draft) {
  Recipe recipe = RunSteps(job, draft, Stage::kSettle, Stage::kEqualize);
  if (!job.techniques.gptq) recipe.statistics = nullptr;
  const std::vector<GroupedMatrix> matrices = GroupedMatricesOf(recipe);
  const std::vector<Matrices> roles = ByRole(matrices);
  Sensitivity probe(recipe.model.graph(), job.samples, ResolveThreadCount(job.options.threads));
  std::vector<Matrices> trials;
  for (size_t parts = tuning::kMostPartsOfRole; parts > 0; --parts) {
    trials.clear();
    for (const Matrices& role : roles) {
      const size_t first = trials.size();
      const size_t count = std::min(parts, role.size());
      trials.resize(first + count);
      for (size_t i = 0; i < role.size(); ++i) {
        trials[first + i * count / role.size()].push_back(role[i]);
      }
    }
    if (probe.LimitWork(trials.size(), tuning::kMeasuringWork)) break;
  }
  for (const Matrices& trial : trials) {
    double size = 0;
    for (const GroupedMatrix* matrix : trial) size += matrix->size();
    GroupRounder rounder(recipe, trial, job.rounded_weights);
    const double noise = probe.OfChange(rounder, job.options.kinds);
    for (const GroupedMatrix* matrix : trial) {
      for (const Node* reader : matrix->readers) job.weight_noise[reader->name] = noise / size;
    }
  }
}

/// Without samples, the last layers are taken to suffer most, since nothing evens their error out.
void GuessWeightNoise(const Job& job) {
  const Graph& graph = job.graph;
  std::vector<bool> leads_to_layer(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (HasWeights(node)) job.weight_noise[node.name] = leads_to_layer[id] ? 1 : 10;
    if (!leads_to_layer[id] && !HasWeights(node)) continue;
    for (const Edge input : node.inputs) leads_to_layer[input.node] = true;
  }
}

/// The matrices of a draft that have 4 bits, those with the most noise for each weight first.
class NoiseRanking {
 public:
  NoiseRanking(const Job& job, const Recipe& draft) : matrices_(GroupedMatricesOf(draft)) {
    for (const GroupedMatrix& matrix : matrices_) {
      all_weights_ += matrix.size();
      if (matrix.shape.bits != 4) continue;
      const auto found = job.weight_noise.find(matrix.readers[0]->name);
      const double density = found != job.weight_noise.end() ? found->second : 0;
      ranked_.emplace_back(density, &matrix);
      narrow_weights_ += matrix.size();
      noise_ += density * matrix.size();
    }
    std::stable_sort(ranked_.begin(), ranked_.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
  }

  /// Goes down the list until `most_noise` is left or a matrix has less than `least_density`, both
  /// as shares of the present figures. Returns whether it has widened any.
  bool Widen(double most_noise, double least_density, double least_share, Recipe& recipe) const {
    double noise = noise_;
    double narrow = narrow_weights_;
    for (const auto& [density, matrix] : ranked_) {
      if (noise <= most_noise * noise_ || density < least_density * noise_ / narrow_weights_) break;
      if (narrow - matrix->size() < least_share * all_weights_) continue;
      noise -= density * matrix->size();
      narrow -= matrix->size();
      for (const Node* reader : matrix->readers) {
        NodeRecipe& entry = recipe.nodes.at(reader->name);
        entry.weight_bits = 8;
        entry.reason = "4 bits would lose too much";
      }
    }
    return narrow < narrow_weights_;
  }

 private:
  std::vector<GroupedMatrix> matrices_;
  std::vector<std::pair<double, const GroupedMatrix*>> ranked_;
  double all_weights_ = 0;
  double narrow_weights_ = 0;
  double noise_ = 0;
};

}  // namespace

Recipe WidenSensitiveWeights(const Job& job, Recipe recipe) {
  if (BytesInGroups(recipe) == 0) return recipe;
  job.samples.empty() ? GuessWeightNoise(job) : MeasureWeightNoise(job, recipe);
  NoiseRanking(job, recipe)
      .Widen(0, tuning::kLeastNoiseOfWideWeights, tuning::kLeastShareOfNarrowWeights, recipe);
  return recipe;
}

std::optional<Recipe> WithWiderWeights(const Job& job, const Recipe& draft, double least_share) {
  Recipe wider = draft;
  if (!NoiseRanking(job, draft).Widen(0.5, 0, least_share, wider)) return std::nullopt;
  return wider;
}

double BytesInGroups(const Recipe& recipe) {
  double bytes = 0;
  for (const GroupedMatrix& matrix : GroupedMatricesOf(recipe)) {
    bytes += matrix.size() * matrix.shape.bits / 8;
  }
  return bytes;
}

bool IsMostlyInGroups(const Recipe& recipe) {
  int balance = 0;
  for (const Node& node : recipe.model.graph().nodes) {
    if (!HasWeights(node) || recipe.SchemeOf(node.name) == Scheme::kFloat) continue;
    balance += recipe.HasGroups(node.name) ? 1 : -1;
  }
  return balance > 0;
}

}  // namespace requant
