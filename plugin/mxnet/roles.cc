#include "roles.h"

#include <algorithm>
#include <set>

#include "format/file/text.h"
#include "graph_pass/passes.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant::mxnet {
namespace {

constexpr const char* kRolePrefix = "each ";

using NameSet = std::set<std::string>;

std::string Listed(const NameSet& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

/// What a node does, in words that do not depend on its step.
std::string KindOf(const Node& node, const Partition& partition) {
  if (node.is_parameter) return "constant";
  if (node.is_input()) {
    const SymbolNode& source = partition.symbol.nodes[partition.sources.at(node.name).node];
    return source.is_variable() ? source.name : source.op;
  }
  const auto function = node.attrs.find("act_type");
  return function != node.attrs.end() ? function->second : node.op->name;
}

}  // namespace

std::map<std::string, std::string> RolesOf(const Partition& partition) {
  // Along residual connections the list would grow with the depth.
  constexpr size_t kMostOrigins = 4;
  const Graph graph = Simplify(partition.graph);
  NameSet outside_functions;
  for (const Node& node : MergeFunctions(graph).nodes) outside_functions.insert(node.name);

  std::map<std::string, std::string> roles;
  std::vector<NameSet> origins(graph.size());  // The nearest weights or inputs before each node.
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.is_parameter) continue;
    NameSet& own = origins[id];
    if (node.is_input()) own.insert(KindOf(node, partition));
    NameSet operands;
    for (const Edge input : node.inputs) {
      operands.insert(KindOf(graph.producer(input), partition));
      own.insert(origins[input.node].begin(), origins[input.node].end());
    }
    const auto weight = std::find_if(node.inputs.begin(), node.inputs.end(), [&](Edge input) {
      return graph.producer(input).is_parameter &&
             partition.parameters.count(graph.producer(input).name) > 0;
    });
    if (weight != node.inputs.end()) {
      own = {graph.producer(*weight).name};
      operands.clear();
    }
    while (own.size() > kMostOrigins) own.erase(std::prev(own.end()));
    const std::string role = Format("{}{}({}) after {}", kRolePrefix, KindOf(node, partition),
                                    Listed(operands), Listed(own));
    for (int index = 0; index < node.num_outputs; ++index) {
      roles[graph.TensorName({id, index})] = outside_functions.count(node.name) > 0 ? role : "";
    }
  }
  return roles;
}

Ranges ByTensor(const Ranges& ranges, const Partition& partition) {
  Ranges result;
  for (const auto& entry : ranges) {
    if (!StartsWith(entry.first, kRolePrefix)) result.insert(entry);
  }
  if (result.size() == ranges.size()) return result;
  for (const auto& [tensor, role] : RolesOf(partition)) {
    const auto range = ranges.find(role);
    if (range != ranges.end()) result.emplace(tensor, range->second);
  }
  if (result.empty()) Fail("the ranges are those of another model's buckets. Gather them again");
  return result;
}

}  // namespace requant::mxnet
