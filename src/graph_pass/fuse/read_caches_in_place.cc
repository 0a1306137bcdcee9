#include "graph_pass/fuse/read_caches_in_place.h"

#include <algorithm>
#include <set>

#include "graph/rewrite.h"
#include "graph_pass/analysis/matcher.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

class CacheFinder {
 public:
  CacheFinder(const Graph& graph, const std::map<std::string, std::string>& outputs)
      : match_(graph), readers_(graph), outputs_(outputs) {}

  /// Whether the node is an attention whose keys and values both append to a past.
  bool ReadsCaches(int id) const {
    const Node& node = match_.graph.nodes[id];
    if (!node.Is("_requant_fused_attention") || node.holder || node.attrs.count("use_cache") != 0)
      return false;
    const auto products = node.attrs.find("products");
    const Shape turned = match_.Attribute<Shape>({id, 0}, "positions_first").value_or(Shape{});
    return products != node.attrs.end() && products->second == "ordered" &&
           std::none_of(turned.begin(), turned.end(),
                        [](int64_t tensor) { return tensor == 1 || tensor == 2; }) &&
           IsCache(node.inputs[1]) && IsCache(node.inputs[2]);
  }

 private:
  bool HasOneDataReader(Edge tensor) const {
    const std::vector<int>& all = readers_.of(tensor);
    return std::count_if(all.begin(), all.end(), [&](int id) {
             return KindOf(match_.graph.nodes[id]) != OpKind::kShape;
           }) == 1;
  }

  bool IsCache(Edge present) const {
    const Graph& graph = match_.graph;
    const Matcher::Found past = match_.Input(present, "Concat");
    if (!past || graph.producer(present).inputs.size() != 2) return false;
    const int axis = match_.Attribute<int>(present, "dim").value_or(1);
    const Node& input = graph.producer(*past);
    const auto paired = outputs_.find(input.name);
    if ((axis != 2 && axis != -2) || !input.is_input() || paired == outputs_.end() ||
        readers_.IsOutput(*past) || !HasOneDataReader(*past) || !HasOneDataReader(present))
      return false;
    const auto is_its_own = [&](const Output& output) {
      return (output.edge == present) == (output.name == paired->second);
    };
    const auto takes_it = [&](const auto& pair) { return pair.second == paired->second; };
    return std::all_of(graph.outputs.begin(), graph.outputs.end(), is_its_own) &&
           std::count_if(outputs_.begin(), outputs_.end(), takes_it) == 1;
  }

  Matcher match_;
  Readers readers_;
  const std::map<std::string, std::string>& outputs_;
};

}  // namespace

GraphWithCaches ReadCachesInPlace(Graph graph, const std::map<std::string, std::string>& outputs) {
  const CacheFinder finder(graph, outputs);
  std::vector<bool> reads_caches(graph.size());
  std::set<std::string> names;
  for (int id = 0; id < graph.size(); ++id) {
    reads_caches[id] = finder.ReadsCaches(id);
    names.insert(graph.nodes[id].name);
  }
  for (int id = 0; id < graph.size(); ++id) {
    if (!reads_caches[id]) continue;
    const std::vector<Edge>& inputs = graph.nodes[id].inputs;
    for (Output& output : graph.outputs) {
      if (output.edge == inputs[1] || output.edge == inputs[2])
        output.edge = graph.producer(output.edge).inputs[1];
    }
  }
  std::map<std::string, std::string> storage;
  Graph rewritten = Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    if (!reads_caches[id]) return std::nullopt;
    const Node& node = graph.nodes[id];
    std::vector<Edge> inputs = rewriter.Map(node.inputs);
    for (const int side : {1, 2}) {
      const Node& present = graph.producer(node.inputs[side]);
      const std::string& past = graph.producer(present.inputs[0]).name;
      std::string name = past + " (storage)";
      while (!names.insert(name).second) name += '_';
      storage[past] = name;
      inputs[side] = rewriter.Map(present.inputs[1]);
      inputs.push_back(rewriter.Add(Node::Input(name, DType::kFloat32)));
      inputs.push_back(rewriter.Map(present.inputs[0]));
    }
    Attrs attrs = node.attrs;
    attrs["use_cache"] = "True";
    return std::vector{rewriter.Call(node.op->name, node.name, inputs, attrs)};
  });
  return {std::move(rewritten), std::move(storage)};
}

}  // namespace requant
