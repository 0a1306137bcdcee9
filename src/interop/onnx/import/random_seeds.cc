#include "interop/onnx/import/random_seeds.h"

#include <algorithm>
#include <set>

#include "interop/onnx/import/graph_import.h"
#include "interop/onnx/import/needed_nodes.h"

namespace requant::onnx {
namespace {

bool IsRandom(const NodeProto& node) {
  static const std::set<std::string> kRandom{"RandomNormal",  "RandomNormalLike",
                                             "RandomUniform", "RandomUniformLike",
                                             "Bernoulli",     "Multinomial"};
  return node.domain.empty() && kRandom.count(node.op_type) != 0;
}

class Seeder {
 public:
  /// Notes the seeds that are taken, and tells whether there is a random node.
  bool Survey(const GraphProto& graph) {
    bool found = false;
    for (const NodeProto& node : graph.nodes) {
      for (const GraphProto* subgraph : Subgraphs(node)) {
        if (!Survey(*subgraph)) continue;
        found = true;
        if (node.op_type == "Scan") {
          Fail(ErrorKind::kUnsupported,
               "node '{}': random operators in a Scan are not supported. Export it as a Loop",
               NodeName(node));
        }
      }
      if (!IsRandom(node)) continue;
      found = true;
      const auto given = node.attributes.find("seed");
      const float* seed =
          given != node.attributes.end() ? std::get_if<float>(&given->second) : nullptr;
      if (seed != nullptr && *seed > 0) taken_.insert(*seed);
    }
    return found;
  }

  void Seed(GraphProto& graph, const std::vector<std::string>& keys) {
    for (NodeProto& node : graph.nodes) {
      for (auto& [name, value] : node.attributes) {
        auto* subgraph = std::get_if<std::shared_ptr<const GraphProto>>(&value);
        if (subgraph == nullptr || *subgraph == nullptr) continue;
        const auto copy = std::make_shared<GraphProto>(**subgraph);
        std::vector<std::string> inner = keys;
        if (node.op_type == "Loop" && !copy->inputs.empty()) inner.push_back(copy->inputs[0].name);
        Seed(*copy, inner);
        *subgraph = copy;
      }
      if (!IsRandom(node)) continue;
      node.inputs.resize(1);
      node.inputs.insert(node.inputs.end(), keys.begin(), keys.end());
      if (node.attributes.count("seed") == 0) node.attributes["seed"] = NextSeed();
    }
  }

 private:
  float NextSeed() {
    while (taken_.count(static_cast<float>(++last_)) != 0) continue;
    return static_cast<float>(last_);
  }

  std::set<float> taken_;
  int64_t last_ = 0;
};

}  // namespace

void SeedRandomNodes(GraphProto& graph, Feed& defaults) {
  Seeder seeder;
  if (!seeder.Survey(graph)) return;
  if (std::any_of(graph.inputs.begin(), graph.inputs.end(),
                  [](const ValueInfo& input) { return input.name == kSeedInput; })) {
    Fail("its input '{}' has the name of the random operators' seed. Rename it", kSeedInput);
  }
  seeder.Seed(graph, {kSeedInput});
  graph.inputs.push_back({kSeedInput, DType::kInt64, Shape()});
  defaults[kSeedInput] = Tensor({}, std::vector<int64_t>{0});
}

}  // namespace requant::onnx
