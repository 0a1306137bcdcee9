#include "quantize/recipe/exclusions.h"

#include <algorithm>

#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

const Node* FindOperatorNode(const Graph& graph, const std::string& name) {
  const auto found = std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return node.op != nullptr && node.name == name;
  });
  return found != graph.nodes.end() ? &*found : nullptr;
}

}  // namespace

Exclusions::Exclusions(const QuantizeOptions& options, const Graph& original,
                       const Graph& simplified) {
  for (const std::string& name : options.exclude_ops) {
    ops_.insert(Op::Find(DescribeOperator(name).name));
  }

  std::vector<std::string> unknown;
  for (const std::string& name : options.exclude) {
    const Node* node = FindOperatorNode(original, name);
    if (node == nullptr) {
      unknown.push_back(name);
      continue;
    }
    // A batch norm that was folded away lives on in the layer before it.
    if (node->Is("BatchNorm") && FindOperatorNode(simplified, name) == nullptr) {
      do {
        node = &original.producer(node->inputs[0]);
      } while (KindOf(*node) == OpKind::kIdentity);
    }
    names_.insert(node->name);
  }
  if (!unknown.empty()) {
    Fail(ErrorKind::kInvalidOption,
         "cannot exclude {}: the model has no node of that name. {} lists its nodes",
         QuoteList(unknown), OptionName("ListNodes()"));
  }
}

}  // namespace requant
