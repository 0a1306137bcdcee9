#include "quantize/weights/group_weights.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>

#include "graph/node_error.h"
#include "graph_pass/quantize/grouped_nodes.h"
#include "quantize/statistics/statistics.h"
#include "quantize/weights/tied_tables.h"
#include "requant/interrupt.h"

namespace requant {
namespace {

bool IsDenseLayer(const Node& node) { return AttrOf<FWeights>(node) != nullptr; }

/// Of all the layers together. Nothing if there are none, or if they have not run.
std::optional<InputMoments> PooledMoments(const GroupedMatrix& matrix, const Recipe& recipe) {
  if (recipe.statistics == nullptr) return std::nullopt;
  InputMoments pooled;
  for (const Node* reader : matrix.readers) {
    const auto found = recipe.statistics->layers.find(reader->name);
    if (found != recipe.statistics->layers.end()) pooled.Merge(found->second);
  }
  if (pooled.count() == 0) return std::nullopt;
  pooled.RequireFit(1, matrix.shape.cols);
  return pooled;
}

size_t HashOfMatrix(const GroupedMatrix& matrix, int64_t count) {
  const auto of_floats = [](const float* values, size_t size) {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(values), size * sizeof(float)});
  };
  const Tensor& weight = matrix.weight->value;
  const ChannelScaling& scaling = *matrix.scaling;
  return std::hash<std::string>()(Format("{} {} {} {} {} {}",
                                         of_floats(weight.data<float>(), weight.size()),
                                         of_floats(scaling.gains.data(), scaling.gains.size()),
                                         of_floats(scaling.centres.data(), scaling.centres.size()),
                                         matrix.shape.bits, matrix.shape.group, count));
}

}  // namespace

std::vector<GroupedMatrix> GroupedMatricesOf(const Recipe& recipe) {
  const Graph& graph = recipe.model.graph();
  std::vector<GroupedMatrix> matrices;
  std::map<std::tuple<Edge, int, int>, size_t> places;
  for (const bool takes_layers : {true, false}) {
    const size_t of_layers = matrices.size();
    for (const Node& node : graph.nodes) {
      if (node.op == nullptr || IsDenseLayer(node) != takes_layers || !recipe.HasGroups(node.name))
        continue;
      const NodeRecipe& entry = recipe.nodes.at(node.name);
      const Node& weight = graph.producer(node.inputs[1]);
      const kernel::GroupShape shape{weight.value.shape()[0], weight.value.shape()[1],
                                     entry.weight_bits, entry.weight_group};
      const auto [place, is_new] =
          places.try_emplace({node.inputs[1], shape.bits, shape.group}, matrices.size());
      for (size_t index = 0; is_new && index < of_layers; ++index) {
        const GroupedMatrix& other = matrices[index];
        if (other.shape == shape && IsTiedTo(weight.value, other.weight->value, *other.scaling)) {
          place->second = index;
          break;
        }
      }
      if (place->second == matrices.size()) {
        matrices.push_back({&weight, shape, {}, &entry.data_scaling});
      }
      matrices[place->second].readers.push_back(&node);
    }
  }
  return matrices;
}

RoundedGroups RoundMatrix(const GroupedMatrix& matrix, const Recipe& recipe,
                          RoundedWeightsCache& cache) {
  InterruptScope::Check();
  return AtNode(*matrix.readers[0], [&] {
    const std::optional<InputMoments> moments = PooledMoments(matrix, recipe);
    RoundedLayer& last = cache[matrix.readers[0]->name];
    const size_t hash = HashOfMatrix(matrix, moments ? moments->count() : 0);
    if (last.hash_of_inputs != hash || !last.grids.has_data()) {
      RequireFinite(matrix.weight->value, "weight");
      RoundedGroups rounded = RoundInGroups(matrix.weight->value, matrix.shape,
                                            moments ? &*moments : nullptr, *matrix.scaling);
      last = {hash,
              {rounded.weights.codes, {}, {}},
              std::move(rounded.corrections),
              rounded.weights.grids};
    }
    return RoundedGroups{{matrix.shape, kernel::GridForm::kCompact, last.weight.codes, last.grids},
                         last.bias};
  });
}

Tensor CorrectedBias(const Graph& graph, const Node& layer, const RoundedGroups& rounded) {
  if (!IsDenseLayer(layer)) return {};
  const Shape shape{rounded.weights.shape.rows};
  std::vector<float> bias = rounded.corrections;
  if (!WeightInfoOf(layer).has_bias) return bias.empty() ? Tensor() : Tensor(shape, bias);
  const Tensor& own = graph.producer(layer.inputs[2]).value;
  RequireFinite(own, "bias");
  if (own.size() != shape[0]) {
    Fail(
        "a bias of {} values does not fit {} outputs. Check that the parameter file is this "
        "model's",
        own.size(), shape[0]);
  }
  bias.resize(shape[0]);
  std::transform(bias.begin(), bias.end(), own.data<float>(), bias.begin(), std::plus<>());
  return {shape, bias};
}

Tensor GainsOfTable(const GroupedMatrix& matrix) {
  const std::vector<float>& gains = matrix.scaling->gains;
  return gains.empty() ? Tensor() : Tensor({matrix.shape.cols}, gains);
}

Graph GroupWeights(const Graph& graph, const Recipe& recipe, RoundedWeightsCache& cache,
                   std::set<std::string>& scaled) {
  const std::vector<GroupedMatrix> matrices = GroupedMatricesOf(recipe);
  if (matrices.empty()) return graph;
  std::vector<RoundedGroups> rounded;
  rounded.reserve(matrices.size());
  std::map<std::string, std::pair<size_t, const Node*>> readers;
  for (const GroupedMatrix& matrix : matrices) {
    for (const Node* reader : matrix.readers) readers[reader->name] = {rounded.size(), reader};
    rounded.push_back(RoundMatrix(matrix, recipe, cache));
  }
  GroupedParameters parameters;
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    const auto found = HasGroupedForm(node) ? readers.find(node.name) : readers.end();
    if (found == readers.end()) return std::nullopt;
    const size_t index = found->second.first;
    const Tensor bias = AtNode(node, [&] {
      return CorrectedBias(recipe.model.graph(), *found->second.second, rounded[index]);
    });
    const Edge result = parameters.AddNode(
        rewriter, node, rewriter.Map(node.inputs[0]), matrices[index].weight->name,
        rounded[index].weights,
        bias.has_data() ? std::optional(rewriter.Parameter(node.name + "_bias", bias))
                        : std::nullopt);
    const Tensor gains = IsDenseLayer(node) ? Tensor() : GainsOfTable(matrices[index]);
    if (!gains.has_data()) return std::vector{result};
    scaled.insert(node.name);
    const Edge factors = rewriter.Parameter(node.name + "_gains", gains);
    return std::vector{rewriter.Call("broadcast_mul", node.name + "_unscale", {result, factors})};
  });
}

}  // namespace requant
