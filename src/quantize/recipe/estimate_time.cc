#include "quantize/recipe/estimate_time.h"

#include <set>

#include "graph/recurrent_layers.h"
#include "operator/elementwise/elementwise.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

bool IsFunction(const Node& node) { return node.Is("_requant_function") || UnaryOf(node); }

double TimeOfLayer(const Job& job, Scheme scheme, const Node& node, const Work& work) {
  const bool is_depthwise = AttrOf<FWeights>(node) != nullptr && WeightInfoOf(node).groups > 1 &&
                            job.graph.producer(node.inputs[1]).is_constant() &&
                            job.graph.producer(node.inputs[1]).value.shape()[1] == 1;
  double each = is_depthwise ? tuning::kDepthwiseMultiplyAdd : 1;
  if (scheme == Scheme::kFloat) each *= tuning::kFloatMultiplyAdd;
  if (scheme == Scheme::kInt16)
    each *= is_depthwise ? tuning::kInt16Depthwise : tuning::kInt16MultiplyAdd;
  return work.multiply_adds * each + work.elements * tuning::kEpilogue;
}

double TimeOf(const Job& job, const Schemes& schemes, int id, const Work& work) {
  const Node& node = job.graph.nodes[id];
  if (HasWeights(node)) return TimeOfLayer(job, schemes[id], node, work);
  const bool is_simple = ClampOf(node) || BinaryOf(node);
  if (schemes.is_quantized(id)) return is_simple ? 0 : work.elements * tuning::kOnCodes;
  if (IsFusedFunction(job, schemes, id)) {
    return work.elements * (is_simple ? tuning::kFusedConversion : tuning::kFusedFunction);
  }
  return work.elements *
         (!is_simple && IsFunction(node) ? tuning::kFloatFunction : tuning::kOnFloats);
}

}  // namespace

bool IsFusedFunction(const Job& job, const Schemes& schemes, int id) {
  const Node& node = job.graph.nodes[id];
  if (!job.target.fuses_functions || schemes.is_quantized(id) || node.inputs.size() != 1)
    return false;
  const Edge data = node.inputs[0];
  return schemes.is_quantized(data.node) && AttrOf<FWeights>(job.graph.producer(data)) != nullptr &&
         job.readers.Sole(data) == id && IsFunction(node);
}

double EstimateTime(const Job& job, const Schemes& schemes,
                    const std::map<std::string, Work>& work) {
  const Graph& graph = job.graph;
  const auto work_of = [&](int id) {
    const auto found = work.find(graph.nodes[id].name);
    return found != work.end() ? found->second : Work{};
  };
  // A layer gives floats as fast as codes, and any other node the one or the other.
  const auto gives_codes = [&](int id) { return schemes[id] == Scheme::kPerTensor; };
  const auto gives_floats = [&](int id) {
    return !gives_codes(id) || (job.target.fuses_functions && schemes.GivesAccumulators(id));
  };
  double time = 0;
  std::set<std::pair<int, Scheme>> conversions;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.nodes[id].op != nullptr) time += TimeOf(job, schemes, id, work_of(id));
    for (const Edge input : graph.nodes[id].inputs) {
      if (gives_codes(id) ? !gives_codes(input.node)
                          : schemes.is_quantized(id) || !gives_floats(input.node)) {
        conversions.insert({input.node, schemes[id]});
      }
    }
  }
  for (const auto& [id, scheme] : conversions) {
    const bool is_fused =
        scheme != Scheme::kPerRow && job.readers.Sole({id, 0}) && IsFusedFunction(job, schemes, id);
    time += work_of(id).elements * (is_fused ? tuning::kFusedConversion : tuning::kConversion);
  }
  return time;
}

}  // namespace requant
