#include "quantize/recipe/edit.h"

#include <algorithm>
#include <set>
#include <utility>

namespace requant {
namespace {

template <class Map>
void CopyEntry(Map& map, const std::string& from, const std::string& to) {
  if (const auto found = map.find(from); found != map.end()) map[to] = found->second;
}

template <class Map>
void KeepOnly(Map& map, const std::set<std::string>& names) {
  for (auto entry = map.begin(); entry != map.end();) {
    entry = names.count(entry->first) > 0 ? std::next(entry) : map.erase(entry);
  }
}

}  // namespace

std::optional<Range> RangeIn(const Ranges& ranges, const std::string& tensor) {
  const auto found = ranges.find(tensor);
  if (found == ranges.end()) return std::nullopt;
  return Range{found->second.first, found->second.second};
}

void KeepInFloat(Recipe& recipe, const Node& node, const std::string& reason) {
  if (recipe.SchemeOf(node.name) != Scheme::kFloat) {
    recipe.nodes[node.name] = {Scheme::kFloat, reason};
  }
}

void ReplaceGraph(Recipe& recipe, Graph graph) {
  const Graph& before = recipe.model.graph();
  std::map<std::string, const Node*> old_nodes;
  for (const Node& node : before.nodes) old_nodes[node.name] = &node;
  std::set<std::string> nodes;
  std::set<std::string> tensors;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    for (int index = 0; index < node.num_outputs; ++index) {
      tensors.insert(graph.TensorName({id, index}));
    }
    if (node.op == nullptr) continue;
    nodes.insert(node.name);
    recipe.nodes.try_emplace(node.name, NodeRecipe{Scheme::kFloat, "quantizing added it"});
    const auto old = old_nodes.find(node.name);
    if (old == old_nodes.end() || recipe.SchemeOf(node.name) == Scheme::kFloat) continue;
    const std::vector<Edge>& old_inputs = old->second->inputs;
    for (size_t input = 0; input < std::min(old_inputs.size(), node.inputs.size()); ++input) {
      const std::string from = before.TensorName(old_inputs[input]);
      const std::string to = graph.TensorName(node.inputs[input]);
      CopyEntry(recipe.tensors, from, to);
      CopyEntry(recipe.ranges, from, to);
    }
  }
  KeepOnly(recipe.nodes, nodes);
  KeepOnly(recipe.tensors, tensors);
  KeepOnly(recipe.ranges, tensors);
  recipe.model = Model(std::move(graph), recipe.model.metadata());
}

}  // namespace requant
