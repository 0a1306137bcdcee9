#include "quantize/recipe/estimate_time.h"

#include <set>

#include "operator/elementwise/elementwise.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

double TimeOf(const Graph& graph, const Schemes& schemes, int id, const Work& work) {
  const Node& node = graph.nodes[id];
  const bool in_int8 = schemes.is_quantized(id);
  if (AttrOf<FWeights>(node) != nullptr) {
    return work.multiply_adds * (in_int8 ? 1 : tuning::kFloatMultiplyAdd) +
           work.elements * tuning::kEpilogue;
  }
  const bool is_simple = ClampOf(node) || BinaryOf(node);
  if (in_int8) return is_simple ? 0 : work.elements * tuning::kOnCodes;
  const bool is_function = !is_simple && (UnaryOf(node) || node.Is("_requant_function"));
  return work.elements * (is_function ? tuning::kFloatFunction : tuning::kOnFloats);
}

}  // namespace

double EstimateTime(const Graph& graph, const Schemes& schemes,
                    const std::map<std::string, Work>& work) {
  const auto work_of = [&](int id) {
    const auto found = work.find(graph.nodes[id].name);
    return found != work.end() ? found->second : Work{};
  };
  double time = 0;
  std::set<int> converted;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.nodes[id].op != nullptr) time += TimeOf(graph, schemes, id, work_of(id));
    for (const Edge input : graph.nodes[id].inputs) {
      if (schemes[id] == Scheme::kPerRow ||
          (schemes[id] == Scheme::kPerTensor) != (schemes[input.node] == Scheme::kPerTensor)) {
        converted.insert(input.node);
      }
    }
  }
  for (const int id : converted) time += work_of(id).elements * tuning::kConversion;
  return time;
}

}  // namespace requant
