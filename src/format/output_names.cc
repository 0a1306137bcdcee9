#include "format/output_names.h"

#include <algorithm>
#include <set>
#include <utility>

#include "format/file/text.h"
#include "operator/quantization/grouped.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"
#include "requant/spelling.h"

namespace requant {
namespace {

[[noreturn]] void RefuseUnknown(const std::string& wanted, const std::vector<NodeNames>& nodes) {
  constexpr size_t kMostSuggestions = 4;
  std::vector<std::string> known;
  for (const NodeNames& names : nodes) {
    known.push_back(names.node);
    known.insert(known.end(), names.tensors.begin(), names.tensors.end());
  }
  const std::vector<std::string> nearest = NearestNames(wanted, known, kMostSuggestions);
  Fail(ErrorKind::kInvalidOption, "it has no tensor or node '{}' to take as an output. {}", wanted,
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
      Fail(ErrorKind::kInvalidOption,
           "several nodes answer to '{}', so it names no output. Rename one in the file", wanted);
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
    if (name.empty()) Fail(ErrorKind::kInvalidOption, "the name of an output is empty");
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
            (IsQuantizer(*node) && !IsGrouped(*node)))) {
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
