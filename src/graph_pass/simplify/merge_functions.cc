#include <algorithm>
#include <map>

#include "graph/edge_map.h"
#include "graph/inference/type_fit.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "operator/elementwise/elementwise.h"

namespace requant {
namespace {

/// Nodes that compute a function of `source`. Only the last is read by others.
struct Group {
  Edge source;
  std::vector<int> members;
};

class GroupFinder {
 public:
  GroupFinder(const Graph& graph, const std::function<bool(const Node&)>& stays_apart)
      : graph_(graph), readers_(graph), stays_apart_(stays_apart) {}

  /// The largest group that ends in node `last`. It has no members if there is none.
  Group EndingAt(int last) const {
    Group best;
    std::vector<int> members;
    std::set<Edge> sources{{last, 0}};
    // Takes in the latest source while it can: all its readers come later, and so are known by
    // then.
    while (members.size() < kernel::Function::kMaxSteps) {
      const Edge latest = *sources.rbegin();
      if (!IsPiece(graph_.producer(latest)) ||
          (latest.node != last && !IsInternal(latest, members)))
        break;
      sources.erase(latest);
      members.insert(members.begin(), latest.node);
      sources.insert(graph_.producer(latest).inputs.begin(), graph_.producer(latest).inputs.end());
      // A clamp at the start is better left to the layer before, where it narrows the range.
      if (sources.size() == 1 && !ClampOf(graph_.producer(latest))) {
        best = {*sources.begin(), members};
      }
    }
    return best;
  }

 private:
  bool IsPiece(const Node& node) const {
    return ElementFunctionOf(node) && AttrOf<FQuantizedOp>(node) != nullptr &&
           !(stays_apart_ && stays_apart_(node));
  }

  bool IsInternal(Edge edge, const std::vector<int>& members) const {
    const auto is_member = [&](int id) {
      return std::count(members.begin(), members.end(), id) > 0;
    };
    return !readers_.IsOutput(edge) &&
           std::all_of(readers_.of(edge).begin(), readers_.of(edge).end(), is_member);
  }

  const Graph& graph_;
  Readers readers_;
  const std::function<bool(const Node&)>& stays_apart_;
};

std::string FunctionText(const Graph& graph, const Group& group) {
  kernel::Function function;
  std::map<Edge, int> values{{group.source, 0}};
  for (const int id : group.members) {
    const Node& node = graph.nodes[id];
    const int first = values.at(node.inputs[0]);
    const std::optional<kernel::Unary> unary = UnaryOf(node);
    values[{id, 0}] =
        unary ? function.Append(*unary, first)
              : function.Append(BinaryOf(node).value(), first, values.at(node.inputs[1]));
  }
  return function.ToString();
}

/// The types, if each untyped input is given as `untyped`. A node that refuses that counts as
/// giving float32, to which a run then converts the inputs.
EdgeMap<DType> TypesGiven(const Graph& graph, DType untyped) {
  EdgeMap<DType> types(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    DTypes out(node.num_outputs, node.dtype.value_or(node.is_input() ? untyped : DType::kFloat32));
    if (AttrOf<FInferType>(node) != nullptr) {
      out = TypesIfTheyFit(node, types.Gather(node.inputs)).value_or(out);
    }
    for (int index = 0; index < node.num_outputs; ++index) types[{id, index}] = out.at(index);
  }
  return types;
}

}  // namespace

Graph MergeFunctions(const Graph& graph, const std::function<bool(const Node&)>& stays_apart) {
  // A function computes in float, but its pieces may also take integers.
  const std::array types{TypesGiven(graph, DType::kFloat32), TypesGiven(graph, DType::kInt32),
                         TypesGiven(graph, DType::kInt64)};
  const GroupFinder finder(graph, stays_apart);
  std::map<int, Group> groups;
  std::vector<bool> merged(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (merged[id]) continue;
    const Group group = finder.EndingAt(id);
    const auto is_float = [&](const EdgeMap<DType>& some) {
      return some[group.source] == DType::kFloat32;
    };
    if (group.members.size() < 2 || !std::all_of(types.begin(), types.end(), is_float)) continue;
    for (const int member : group.members) merged[member] = true;
    groups[id] = group;
  }
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const auto found = groups.find(id);
    if (found == groups.end()) return std::nullopt;
    return std::vector{rewriter.Call("_requant_function", graph.nodes[id].name,
                                     {rewriter.Map(found->second.source)},
                                     {{"function", FunctionText(graph, found->second)}})};
  });
}

}  // namespace requant
