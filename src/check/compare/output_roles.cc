#include "check/compare/output_roles.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>

#include "core/dtype.h"
#include "graph/inference/inference.h"
#include "graph/recurrent_layers.h"
#include "graph/subgraphs.h"
#include "operator/elementwise/elementwise.h"
#include "operator/quantization/grouped.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

bool IsAnyOf(const Node& node, std::initializer_list<const char*> ops) {
  return std::any_of(ops.begin(), ops.end(), [&](const char* op) { return node.Is(op); });
}

bool IsRegressionLoss(const Node& node) {
  return IsAnyOf(node, {"LinearRegressionOutput", "MAERegressionOutput"});
}

/// Whether the node hands on the elements of its first input, in their order.
bool KeepsOrder(const Node& node) {
  return (KindOf(node) == OpKind::kIdentity && !IsRegressionLoss(node)) ||
         IsAnyOf(node,
                 {"Reshape", "Flatten", "expand_dims", "squeeze", "_np_squeeze", "_npx_reshape",
                  "reshape_like", "_requant_flatten_at", "_requant_dynamic_reshape",
                  "_requant_dynamic_expand_dims", "_requant_dynamic_squeeze"});
}

bool SwapsAxes(const Node& node) { return IsAnyOf(node, {"transpose", "SwapAxis"}); }

bool ChangesType(const Node& node) {
  return IsAnyOf(node, {"Cast", "amp_cast", "_contrib_dequantize", "_contrib_requantize"});
}

bool JoinsTensors(const Node& node) {
  return IsAnyOf(node, {"Concat", "_npi_concatenate", "stack", "_npi_hstack", "_npi_vstack"});
}

bool IsSigmoid(const Node& node) {
  const std::optional<kernel::Unary> unary = UnaryOf(node);
  return unary && unary->name() == "sigmoid";
}

/// The node that makes a tensor's values, ahead of any that only move them or change their type.
/// Of two branches, the last stands for both.
const Node& MakerOf(const Graph& graph, Edge edge) {
  while (true) {
    const Node& node = graph.producer(edge);
    if (ControlFlowOf(node).pick) {
      edge = node.inputs[node.inputs.size() - node.num_outputs + edge.index];
    } else if (KeepsOrder(node) || SwapsAxes(node) || ChangesType(node)) {
      edge = node.inputs[0];
    } else {
      return node;
    }
  }
}

/// Marks the scores of a sigmoid, also once they are cut, joined or multiplied with each other.
std::vector<bool> FindSigmoidScores(const Graph& graph) {
  std::vector<bool> marked(graph.size());
  const auto is_marked = [&](Edge input) -> bool { return marked[input.node]; };
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (KeepsOrder(node) || SwapsAxes(node) || ChangesType(node) ||
        IsAnyOf(node, {"slice", "slice_axis", "SliceChannel", "_split_v2", "_requant_dynamic_slice",
                       "_requant_dynamic_split", "sqrt"})) {
      marked[id] = is_marked(node.inputs[0]);
    } else if (JoinsTensors(node) || BinaryOf(node) == "mul") {
      marked[id] = std::all_of(node.inputs.begin(), node.inputs.end(), is_marked);
    } else {
      marked[id] = IsSigmoid(node);
    }
  }
  return marked;
}

/// Of the layer whose result a tensor is, but for moves and functions of one value. Or else 0.
int64_t ChannelsOfLayer(const Graph& graph, Edge edge) {
  const Node* node = &MakerOf(graph, edge);
  while (UnaryOf(*node)) node = &MakerOf(graph, node->inputs[0]);
  if (AttrOf<FWeights>(*node) == nullptr) return 0;
  if (IsGrouped(*node)) return GroupShapeOf(*node).rows;
  const Shape shape = graph.producer(node->inputs[1]).shape.value_or(Shape());
  if (shape.rank() < 2) return 0;
  const WeightInfo info = WeightInfoOf(*node);
  return info.transposed ? shape[1] * info.groups : shape[0];
}

/// Marks what follows from no input.
std::vector<bool> FindFixed(const Graph& graph) {
  std::vector<bool> fixed(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    fixed[id] = !node.is_input() && std::all_of(node.inputs.begin(), node.inputs.end(),
                                                [&](Edge input) { return fixed[input.node]; });
  }
  return fixed;
}

/// As MakerOf, and ahead of a softmax, a bias and a temperature.
const Node& MakerOfLogits(const Graph& graph, const std::vector<bool>& fixed, Edge edge) {
  const Node* node = &MakerOf(graph, edge);
  while (true) {
    const bool is_binary = BinaryOf(*node).has_value();
    if (KindOf(*node) == OpKind::kSoftmax || FamilyOf<WithScalar>(*node) != nullptr ||
        (is_binary && fixed[node->inputs[1].node])) {
      node = &MakerOf(graph, node->inputs[0]);
    } else if (is_binary && fixed[node->inputs[0].node]) {
      node = &MakerOf(graph, node->inputs[1]);
    } else {
      return *node;
    }
  }
}

/// By one operator, or as a division by a norm, which may have been clamped and repeated.
bool NormalizesVectors(const Graph& graph, const Node& node) {
  constexpr int kMostSteps = 5;
  if (IsAnyOf(node, {"L2Normalization", "LayerNorm"})) return true;
  if (BinaryOf(node) != "div") return false;
  const Node* divisor = &graph.producer(node.inputs[1]);
  for (int step = 0; step < kMostSteps && !divisor->inputs.empty(); ++step) {
    if (IsAnyOf(*divisor, {"norm", "_npi_norm", "sqrt"})) return true;
    divisor = &graph.producer(divisor->inputs[0]);
  }
  return false;
}

/// Marks what follows from normalized vectors through no layer, such as their mean.
std::vector<bool> FindNormalized(const Graph& graph) {
  std::vector<bool> normalized(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (HasWeights(node) || KindOf(node) == OpKind::kSoftmax || IsSigmoid(node) ||
        JoinsTensors(node))
      continue;
    // A product of two such tensors is a table of similarities.
    size_t count = 0;
    for (int input = 0; input < static_cast<int>(node.inputs.size()); ++input) {
      if (normalized[node.inputs[input].node] && !ReadsOnlyShape(node, input)) ++count;
    }
    normalized[id] = count == 1 || NormalizesVectors(graph, node);
  }
  return normalized;
}

/// Whether the model looks tokens up in a table of so many rows.
bool HasVocabularyOf(const Graph& graph, int64_t size) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    if (node.Is("_requant_grouped_embedding")) return GroupShapeOf(node).rows == size;
    if (!IsAnyOf(node, {"Embedding", "take"})) return false;
    const Node& table = graph.producer(node.inputs[node.Is("take") ? 0 : 1]);
    return table.is_constant() && table.value.shape().rank() == 2 && table.value.shape()[0] == size;
  });
}

bool NameMentions(std::string name, const char* word) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name.find(word) != std::string::npos;
}

class RoleFinder {
 public:
  RoleFinder(const Graph& graph, int64_t samples)
      : graph_(graph),
        samples_(samples),
        fixed_(FindFixed(graph)),
        normalized_(FindNormalized(graph)),
        sigmoid_scores_(FindSigmoidScores(graph)),
        has_softmax_(std::any_of(graph.outputs.begin(), graph.outputs.end(), [&](const Output& o) {
          return KindOf(MakerOf(graph, o.edge)) == OpKind::kSoftmax;
        })) {}

  OutputRole Find(const Output& output, const Tensor& value) const {
    const Node& maker = MakerOf(graph_, output.edge);
    OutputRole role;
    role.is_softmax = KindOf(maker) == OpKind::kSoftmax && !maker.Is("log_softmax");
    role.is_sigmoid = sigmoid_scores_[output.edge.node];
    role.is_probability = role.is_sigmoid || role.is_softmax;
    role.layer_channels = ChannelsOfLayer(graph_, output.edge);
    const Shape& shape = value.shape();
    const bool is_flat = HasScoresBySample(shape);
    const int64_t length = is_flat ? shape[1] : shape.rank() == 3 ? shape[2] : 0;
    if (!IsFloating(value.dtype()) || length < 2) return role;

    const Node& source = MakerOfLogits(graph_, fixed_, output.edge);
    const bool is_dense =
        AttrOf<FWeights>(source) != nullptr && AttrOf<FChannelsLast>(source) == nullptr;
    const bool is_by_sample = is_flat && shape[0] == samples_;
    const bool are_scores = KindOf(maker) == OpKind::kSoftmax || NameMentions(output.name, "logit");
    if (are_scores && is_by_sample) {
      role.kind = OutputKind::kClasses;
    } else if (is_dense && !is_by_sample && (are_scores || HasVocabularyOf(graph_, length))) {
      role.kind = OutputKind::kTokens;
    } else if (are_scores) {
      role.kind = OutputKind::kValues;  // A detector's, by anchor.
    } else if (normalized_[output.edge.node] || NameMentions(output.name, "embed") ||
               (is_by_sample && source.Is("BatchNorm"))) {
      role.kind = OutputKind::kEmbedding;
    } else if (is_by_sample && MayBeLogits(source, length)) {
      role.kind = OutputKind::kClasses;
      role.is_presumed = true;
    }
    return role;
  }

 private:
  /// A few numbers, or those beside a softmax, are more often a box, a pose or landmarks.
  bool MayBeLogits(const Node& source, int64_t length) const {
    constexpr int64_t kLeastClasses = 10;
    return length >= kLeastClasses && !has_softmax_ &&
           (AttrOf<FWeights>(source) != nullptr || source.Is("Pooling"));
  }

  const Graph& graph_;
  int64_t samples_;
  std::vector<bool> fixed_;
  std::vector<bool> normalized_;
  std::vector<bool> sigmoid_scores_;
  bool has_softmax_;
};

/// Repeats the nodes that join and move an output, on tensors that hold their part's number.
class PartNumberer {
 public:
  PartNumberer(const Graph& graph, GraphBuilder& builder)
      : graph_(graph), builder_(builder), sigmoid_scores_(FindSigmoidScores(graph)) {}

  Edge Number(Edge edge, int depth = 0) {
    constexpr int kMostDepth = 16;
    constexpr size_t kMostParts = 256;
    const Node& node = graph_.producer(edge);
    const bool joins = JoinsTensors(node);
    if (depth < kMostDepth && are_sigmoids.size() < kMostParts &&
        (joins || KeepsOrder(node) || SwapsAxes(node))) {
      Node copy = node;
      copy.name += "_part";
      for (size_t input = 0; input < (joins ? node.inputs.size() : 1); ++input)
        copy.inputs[input] = Number(node.inputs[input], depth + 1);
      return {builder_.Add(std::move(copy)).node, edge.index};
    }
    const Edge zeros = builder_.Call("zeros_like", node.name + "_zeros", {edge});
    are_sigmoids.push_back(sigmoid_scores_[edge.node]);
    return builder_.Call("_plus_scalar", node.name + "_part", {zeros},
                         {{"scalar", std::to_string(are_sigmoids.size() - 1)}});
  }

  std::vector<bool> are_sigmoids;

 private:
  const Graph& graph_;
  GraphBuilder& builder_;
  std::vector<bool> sigmoid_scores_;
};

}  // namespace

bool HasScoresBySample(const Shape& shape) {
  return shape.rank() >= 2 && shape[1] >= 2 && shape.size(2, shape.rank()) == 1;
}

std::vector<OutputRole> RolesOfOutputs(const Graph& graph, const std::vector<NamedTensor>& values,
                                       int64_t samples, const OutputKinds& stated) {
  const RoleFinder finder(graph, samples);
  std::vector<OutputRole> roles;
  for (const Output& output : graph.outputs) {
    const Tensor& value = values[roles.size()].tensor;
    OutputRole& role = roles.emplace_back(finder.Find(output, value));
    auto kind = stated.find(output.name);
    if (kind == stated.end()) kind = stated.find("");
    if (kind == stated.end()) continue;
    role.kind = kind->second;
    role.is_presumed = false;
    role.is_stated = true;
    const Shape& shape = value.shape();
    if (role.kind != OutputKind::kValues && !HasScoresBySample(shape) &&
        (shape.rank() < 1 || shape.back() < 2)) {
      Fail(ErrorKind::kInvalidOption,
           "the output '{}' is {}, but the kind '{}' needs vectors along the last axis",
           output.name, shape, ToString(role.kind));
    }
  }
  return roles;
}

void RequireOutputs(const Graph& graph, const OutputKinds& stated) {
  std::vector<std::string> names;
  names.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) names.push_back(output.name);
  for (const auto& [name, kind] : stated) {
    if (!name.empty() && std::find(names.begin(), names.end(), name) == names.end())
      Fail(ErrorKind::kInvalidOption, "a kind is given for '{}', but the model's outputs are {}",
           name, QuoteList(names));
  }
}

std::vector<JoinedParts> AddPartNumbers(Graph& graph) {
  std::vector<JoinedParts> parts(graph.outputs.size());
  std::vector<Output> outputs = graph.outputs;
  const EdgeMap<DType> types = InferTypes(graph);
  GraphBuilder builder;
  for (const Node& node : graph.nodes) builder.Add(node);
  for (size_t index = 0; index < parts.size(); ++index) {
    Edge edge = graph.outputs[index].edge;
    if (!IsFloating(types[edge]) || !JoinsTensors(MakerOf(graph, edge))) continue;
    while (ChangesType(graph.producer(edge))) edge = graph.producer(edge).inputs[0];
    PartNumberer numberer(graph, builder);
    outputs.push_back({"parts of " + graph.outputs[index].name, numberer.Number(edge)});
    parts[index] = {numberer.are_sigmoids, outputs.size() - 1};
  }
  if (outputs.size() > parts.size()) graph = std::move(builder).Finish(outputs);
  return parts;
}

}  // namespace requant
