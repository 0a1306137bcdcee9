#include "quantize/recipe/exclusions.h"

#include <algorithm>

#include "requant/onnx.h"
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

/// By its name without the domain.
bool IsOnnxOperator(const std::string& name) {
  const std::vector<std::string> all = ListOnnxOperators();
  return std::any_of(all.begin(), all.end(), [&](const std::string& qualified) {
    return qualified.substr(qualified.rfind('.') + 1) == name;
  });
}

/// The nodes that spell out the excluded operators, such as the products of an attention. The last
/// has its operator's name, and the others have names that are new.
std::set<std::string> PartsOfShorthands(const Graph& original, const Graph& simplified,
                                        const Exclusions& is_excluded) {
  std::set<std::string> known;
  std::set<std::string> parts;
  for (const Node& node : original.nodes) {
    known.insert(node.name);
    if (AttrOf<FPortableForm>(node) != nullptr && is_excluded(node)) parts.insert(node.name);
  }
  for (auto node = simplified.nodes.rbegin(); node != simplified.nodes.rend(); ++node) {
    if (parts.count(node->name) == 0) continue;
    for (const Edge input : node->inputs) {
      const std::string& name = simplified.producer(input).name;
      if (known.count(name) == 0) parts.insert(name);
    }
  }
  return parts;
}

}  // namespace

Exclusions::Exclusions(const QuantizeOptions& options, const Model& model,
                       const Graph& simplified) {
  const Graph& original = model.graph();
  const auto& sources = model.metadata().onnx_operators;
  for (const std::string& name : options.exclude_ops) {
    const auto found = sources.find(name);
    if (found != sources.end()) names_.insert(found->second.begin(), found->second.end());
    // A few names, such as Concat, are both ONNX's and ours.
    if (sources.empty() || !IsOnnxOperator(name) || Op::Find(name) != nullptr)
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
  const std::set<std::string> parts = PartsOfShorthands(original, simplified, *this);
  names_.insert(parts.begin(), parts.end());
}

}  // namespace requant
