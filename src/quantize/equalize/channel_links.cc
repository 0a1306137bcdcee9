#include "quantize/equalize/channel_links.h"

#include <numeric>

#include "operator/elementwise/elementwise.h"
#include "operator/nn/batch_norm.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

/// Whether f(g * x) = g * f(x) for g > 0. A clip is so only within its bounds, which equalization
/// minds.
bool IsHomogeneous(const Node& node) {
  const std::optional<kernel::Unary> unary = UnaryOf(node);
  if (!unary) return node.Is("LeakyReLU");  // PReLU
  if (unary->name() == "clip") return unary->alpha() <= 0 && unary->beta() >= 0;
  const Names names{"relu", "leaky", "abs", "negative", "mul", "div"};
  return std::count(names.begin(), names.end(), unary->name()) > 0;
}

bool HasConstantParameters(const Graph& graph, const Node& node) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](Edge input) { return graph.producer(input).is_constant(); });
}

bool IsAxis(int given, int axis, int rank) { return given == axis || given == axis - rank; }

}  // namespace

ChannelLinks::ChannelLinks(const Graph& graph, const Statistics& statistics)
    : layers_(graph), channels_(graph) {
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    for (int index = 0; index < node.num_outputs; ++index) {
      const auto seen = statistics.channels.find(graph.TensorName({id, index}));
      if (seen == statistics.channels.end()) continue;
      channels_[{id, index}] = {seen->second.rank, seen->second.axis,
                                std::vector<int>(seen->second.size(), kFixed)};
    }
    const bool can_link = !node.inputs.empty() && node.num_outputs == 1 && !groups({id, 0}).empty();
    const std::vector<int> linked = can_link ? Link(graph, id) : std::vector<int>();
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (std::count(linked.begin(), linked.end(), input) == 0 && !ReadsOnlyShape(node, input)) {
        Fix(channels_[node.inputs[input]]);
      }
    }
  }
  for (const Output& output : graph.outputs) Fix(channels_[output.edge]);
  for (int id = 0; id < graph.size(); ++id) {
    for (int& group : channels_[{id, 0}].groups) group = Root(group);
  }
}

std::vector<int> ChannelLinks::Link(const Graph& graph, int id) {
  const Node& node = graph.nodes[id];
  const Channels& in = channels_[node.inputs[0]];
  Channels& out = channels_[{id, 0}];
  if (AttrOf<FWeights>(node) != nullptr) return LinkLayer(node, out);
  if (BinaryOf(node).has_value()) return LinkBinary(node, out);
  if (node.Is("Concat")) return LinkConcat(node, out);
  if (in.groups.empty()) return {};
  if (node.Is("BatchNorm") && HasConstantParameters(graph, node) && in.Matches(out) &&
      IsAxis(BatchNormAxis(node), out.axis, out.rank)) {
    Free(out);
  } else if (in.Matches(out) &&
             (IsHomogeneous(node) || (in.axis == 1 && KindOf(node) == OpKind::kChannelwise))) {
    out = in;
  } else if (node.Is("Flatten") && in.axis == 1) {
    const size_t pixels = out.groups.size() / in.groups.size();
    for (size_t i = 0; i < out.groups.size(); ++i) out.groups[i] = in.groups[i / pixels];
  } else {
    return {};
  }
  return {0};
}

std::vector<int> ChannelLinks::LinkLayer(const Node& node, Channels& out) {
  if (!layers_.ViewOf(node)) return {};
  const bool on_axis_1 = WeightInfoOf(node).result_rank.has_value();
  const auto has_channels = [&](const Channels& tensor) {
    return tensor.axis == (on_axis_1 ? 1 : tensor.rank - 1);
  };
  if (has_channels(out)) Free(out);
  return has_channels(channels_[node.inputs[0]]) ? std::vector{0} : std::vector<int>();
}

std::vector<int> ChannelLinks::LinkConcat(const Node& node, Channels& out) {
  std::vector<int> joined;
  for (const Edge input : node.inputs) {
    const Channels& part = channels_[input];
    if (!part.IsLike(out) || part.groups.empty()) return {};
    joined.insert(joined.end(), part.groups.begin(), part.groups.end());
  }
  // Along any other axis, there would be too many.
  if (joined.size() != out.groups.size()) return {};
  out.groups = joined;
  std::vector<int> all(node.inputs.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<int> ChannelLinks::LinkBinary(const Node& node, Channels& out) {
  const std::string function = BinaryOf(node).value();
  const Channels& a = channels_[node.inputs[0]];
  const Channels& b = channels_[node.inputs[1]];
  if ((function == "add" || function == "sub") && a.Matches(out) && b.Matches(out)) {
    Join(a.groups, b.groups);
    out = a;
    return {0, 1};
  }
  // Of a product, the side that is no gate.
  const bool is_free = std::any_of(a.groups.begin(), a.groups.end(),
                                   [&](int group) { return Root(group) != kFixed; });
  const int side = is_free ? 0 : 1;
  if (function != "mul" || !(side == 0 ? a : b).Matches(out)) return {};
  out = side == 0 ? a : b;
  return {side};
}

void ChannelLinks::Free(Channels& channels) {
  for (int& group : channels.groups) {
    group = group_count();
    parents_.push_back(group);
  }
}

void ChannelLinks::Join(const std::vector<int>& a, const std::vector<int>& b) {
  for (size_t channel = 0; channel < a.size(); ++channel) {
    const int one = Root(a[channel]);
    const int other = Root(b[channel]);
    parents_[std::max(one, other)] = std::min(one, other);
  }
}

void ChannelLinks::Fix(const Channels& channels) {
  for (const int group : channels.groups) parents_[Root(group)] = kFixed;
}

int ChannelLinks::Root(int group) {
  while (parents_[group] != group) group = parents_[group] = parents_[parents_[group]];
  return group;
}

}  // namespace requant
