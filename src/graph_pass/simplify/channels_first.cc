#include "graph_pass/simplify/channels_first.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "graph/rewrite.h"
#include "requant/plugin/op.h"
#include "requant/plugin/parameter.h"

namespace requant {
namespace {

/// The rank of the data, if the node slides a window over data whose channels are last.
std::optional<int> ChannelsLastRank(const Node& node) {
  if (!node.Is("Convolution") && !node.Is("Deconvolution") && !node.Is("Pooling")) return {};
  const auto layout = node.attrs.find("layout");
  if (layout == node.attrs.end()) return {};
  const std::string& letters = layout->second;
  if (letters != "NWC" && letters != "NHWC" && letters != "NDHWC") return {};
  return static_cast<int>(letters.size());
}

/// The axes of the transpose that moves the channels to axis 1, or from there to the end.
Shape ChannelMove(int rank, bool to_front) {
  Shape axes = Shape::Filled(rank, 0);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, to_front ? axes.end() - 1 : axes.begin() + 2, axes.end());
  return axes;
}

bool MovesChannels(const Node& node, int rank, bool to_front) {
  const auto text = node.attrs.find("axes");
  Shape axes;
  return node.Is("transpose") && text != node.attrs.end() && ParseField(text->second, axes) &&
         axes == ChannelMove(rank, to_front);
}

bool IgnoresAxisOrder(const Node& node) {
  static const std::set<std::string> kOperators{
      "Activation",    "Dropout",      "_copy",        "_div_scalar",   "_minus_scalar",
      "_mul_scalar",   "_plus_scalar", "add_n",        "broadcast_add", "broadcast_mul",
      "broadcast_sub", "clip",         "elemwise_add", "elemwise_mul",  "elemwise_sub",
      "hard_sigmoid",  "relu",         "sigmoid",      "tanh"};
  return kOperators.count(node.op->name) > 0 || (node.Is("LeakyReLU") && node.inputs.size() == 1);
}

class ChannelMover {
 public:
  explicit ChannelMover(const Graph& graph) : graph_(graph) {}

  Rewriter::Replacement Replace(Rewriter& rewriter, int id) {
    const Node& node = graph_.nodes[id];
    if (node.op == nullptr || node.inputs.empty() || node.num_outputs != 1) return std::nullopt;
    Attrs attrs = node.attrs;
    std::vector<Edge> inputs = rewriter.Map(node.inputs);
    std::optional<int> rank = ChannelsLastRank(node);
    if (rank) {
      attrs.erase("layout");
      // A weight has its channels last too.
      for (size_t input = 0; input < std::min<size_t>(inputs.size(), 2); ++input) {
        inputs[input] = Moved(rewriter, node.inputs[input], *rank);
      }
    } else {
      const auto data = moved_.find(node.inputs[0]);
      if (data == moved_.end()) return std::nullopt;
      rank = data->second.rank;
      if (MovesChannels(node, *rank, /*to_front=*/true)) return std::vector{data->second.edge};
      if (!Follow(node, *rank, attrs, inputs)) return std::nullopt;
    }
    const Edge result = rewriter.Call(node.op->name, node.name, inputs, attrs);
    moved_[{id, 0}] = {result, *rank};
    return std::vector{rewriter.Call("transpose", node.name + "_channels_last", {result},
                                     {{"axes", FieldText(ChannelMove(*rank, false))}})};
  }

 private:
  /// A tensor of the new graph, which has the channels on axis 1.
  struct MovedTensor {
    Edge edge;
    int rank = 0;
  };

  Edge Moved(Rewriter& rewriter, Edge old_edge, int rank) {
    const auto known = moved_.find(old_edge);
    if (known != moved_.end() && known->second.rank == rank) return known->second.edge;
    const Node& producer = graph_.producer(old_edge);
    const Edge edge = MovesChannels(producer, rank, /*to_front=*/false)
                          ? rewriter.Map(producer.inputs[0])
                          : rewriter.Call("transpose", producer.name + "_channels_first",
                                          {rewriter.Map(old_edge)},
                                          {{"axes", FieldText(ChannelMove(rank, true))}});
    moved_[old_edge] = {edge, rank};
    return edge;
  }

  /// Gives the node the moved forms of its data, if all of it has one and the node allows that.
  bool Follow(const Node& node, int rank, Attrs& attrs, std::vector<Edge>& inputs) const {
    const bool is_norm = node.Is("BatchNorm");
    if (is_norm || node.Is("Concat")) {
      std::string& text = attrs.try_emplace(is_norm ? "axis" : "dim", "1").first->second;
      std::optional<int> axis;
      if (!ParseField(text, axis) || (axis != -1 && axis != rank - 1)) return false;
      text = "1";
    } else if (!IgnoresAxisOrder(node)) {
      return false;
    }
    for (size_t input = 0; input < (is_norm ? 1 : inputs.size()); ++input) {
      const auto data = moved_.find(node.inputs[input]);
      if (data == moved_.end() || data->second.rank != rank) return false;
      inputs[input] = data->second.edge;
    }
    return true;
  }

  const Graph& graph_;
  std::map<Edge, MovedTensor> moved_;  ///< By the tensors of the old graph.
};

}  // namespace

Graph WithChannelsFirst(Graph graph) {
  const auto has_channels_last = [](const Node& node) {
    return ChannelsLastRank(node).has_value();
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), has_channels_last)) return graph;
  ChannelMover mover(graph);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) { return mover.Replace(rewriter, id); });
}

}  // namespace requant
