#include "format/output_names.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "format/file/text.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// How many letters must be added, dropped or replaced to turn one text into the other.
size_t EditDistance(const std::string& from, const std::string& to) {
  std::vector<size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    size_t diagonal = costs[0]++;
    for (size_t end = 1; end <= to.size(); ++end) {
      const size_t replaced = diagonal + (letter == to[end - 1] ? 0 : 1);
      diagonal =
          std::exchange(costs[end], std::min({replaced, costs[end] + 1, costs[end - 1] + 1}));
    }
  }
  return costs.back();
}

[[noreturn]] void RefuseUnknown(const std::string& wanted, const std::vector<NodeNames>& nodes) {
  constexpr size_t kMostSuggestions = 4;
  const std::string lower = Lowercase(wanted);
  std::set<std::pair<size_t, std::string>> near;
  const auto consider = [&](const std::string& name) {
    const size_t distance = EditDistance(lower, Lowercase(name));
    const bool is_near =
        distance <= lower.size() / 3 || Lowercase(name).find(lower) != std::string::npos;
    if (is_near && !name.empty()) near.emplace(distance, name);
  };
  for (const NodeNames& names : nodes) {
    consider(names.node);
    std::for_each(names.tensors.begin(), names.tensors.end(), consider);
  }
  std::vector<std::string> nearest;
  for (const auto& [distance, name] : near) {
    if (nearest.size() < kMostSuggestions) nearest.push_back(name);
  }
  Fail("it has no tensor or node '{}' to take as an output. {}", wanted,
       nearest.empty() ? "Use a name from the model's file"
                       : "The nearest names are " + QuoteList(nearest));
}

/// Among the names of tensors, or else among those of nodes.
std::vector<Output> Matches(const std::string& wanted, const std::vector<NodeNames>& nodes) {
  for (const bool by_node : {false, true}) {
    std::vector<Output> found;
    for (int id = 0; id < static_cast<int>(nodes.size()); ++id) {
      for (int index = 0; index < static_cast<int>(nodes[id].tensors.size()); ++index) {
        const std::string& tensor = nodes[id].tensors[index];
        if (tensor.empty() || wanted != (by_node ? nodes[id].node : tensor)) continue;
        found.push_back({tensor, {id, index}});
      }
    }
    if (found.empty()) continue;
    if (found.front().edge.node != found.back().edge.node) {
      Fail("several nodes answer to '{}', so it names no output. Rename one in the file", wanted);
    }
    return found;
  }
  RefuseUnknown(wanted, nodes);
}

}  // namespace

std::vector<Output> FindOutputs(const std::vector<std::string>& wanted,
                                const std::vector<NodeNames>& nodes,
                                const std::vector<Output>& own) {
  std::vector<Output> outputs;
  std::set<std::string> taken;
  for (const std::string& name : wanted) {
    if (name.empty()) Fail("the name of an output is empty");
    const auto found = std::find_if(own.begin(), own.end(),
                                    [&](const Output& output) { return output.name == name; });
    for (Output& output : found != own.end() ? std::vector{*found} : Matches(name, nodes)) {
      if (taken.insert(output.name).second) outputs.push_back(std::move(output));
    }
  }
  return outputs;
}

void RefuseEqualizedOutputs(const Model& model) {
  const Graph& graph = model.graph();
  const std::set<std::string>& equalized = model.metadata().equalized_nodes;
  for (const Output& output : graph.outputs) {
    const Node* node = &graph.producer(output.edge);
    while (equalized.count(node->name) == 0 &&
           (node->Is("_contrib_dequantize") || node->Is("_contrib_requantize") ||
            HasFlag<FIsQuantizer>(*node))) {
      node = &graph.producer(node->inputs[0]);
    }
    if (equalized.count(node->name) == 0) continue;
    Fail(
        "quantizing has scaled the channels of '{}', so they are not the float model's. Give that "
        "output when you quantize",
        output.name);
  }
}

}  // namespace requant
