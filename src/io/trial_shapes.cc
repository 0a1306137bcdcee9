#include "io/trial_shapes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/branches.h"
#include "graph/forward.h"
#include "graph/inference.h"
#include "requant/error.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

using ShapesByName = std::map<std::string, Shape>;

/// Extents for an open first axis, and for the other open axes.
struct Size {
  int64_t batch;
  int64_t extent;
};

/// Far apart, so that rounding makes no two results equal. The small one shows what is clamped.
constexpr std::array<Size, 4> kSizes{{{2, 64}, {3, 128}, {5, 5}, {7, 480}}};

ShapesByName InputShapesAt(const Graph& graph, Size size) {
  ShapesByName shapes;
  std::map<std::string, int64_t> named;
  for (const Node& node : graph.nodes) {
    if (!node.is_input() || !node.shape) continue;
    Shape& shape = shapes[node.name] = *node.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != Shape::kOpen) continue;
      shape[axis] = axis == 0 ? size.batch : size.extent;
      if (axis < static_cast<int>(node.axis_names.size()) && !node.axis_names[axis].empty()) {
        shape[axis] = named.emplace(node.axis_names[axis], shape[axis]).first->second;
      }
    }
  }
  return shapes;
}

/// Inference for one set of input shapes. Unlike InferShapes it enters every branch, goes on after
/// an error, and makes up the values that only a run would give.
class Trial {
 public:
  struct Seen {
    std::optional<Tensor> tensor;  ///< With data if it is constant, or small and follows from such.
    bool is_made_up = false;       ///< Then only its rank counts.
  };

  Trial(const Graph& graph, const ShapesByName& inputs) : seen(graph) {
    const Branches branches(graph);
    for (int id = 0; id < graph.size(); ++id) {
      const Node& node = graph.nodes[id];
      if (node.is_constant()) {
        seen[{id, 0}].tensor = node.value;
      } else if (const auto given = inputs.find(node.name); given != inputs.end()) {
        seen[{id, 0}].tensor =
            Tensor::View(nullptr, node.dtype.value_or(DType::kFloat32), given->second);
      } else if (HasFlag<FChoosesBranch>(node)) {
        AddChoice(node, id);
      } else if (node.op != nullptr) {
        AddCall(node, id, branches.of(id) == Branches::kAlways);
      }
    }
  }

  EdgeMap<Seen> seen;
  bool fits = true;

 private:
  void AddChoice(const Node& node, int id) {
    const std::optional<Tensor>& condition = seen[node.inputs[0]].tensor;
    const bool is_decided = condition && condition->has_data() && condition->size() == 1;
    for (int index = 0; index < node.num_outputs; ++index) {
      const Seen& then = seen[node.inputs[1 + index]];
      const Seen& other = seen[node.inputs[1 + node.num_outputs + index]];
      Seen& result = seen[{id, index}];
      result = is_decided    ? seen[ChosenInputs(node, *condition)[index]]
               : then.tensor ? then
                             : other;
      result.is_made_up = true;
    }
  }

  void AddCall(const Node& node, int id, bool must_fit) {
    std::vector<Tensor> in;
    bool is_made_up = false;
    bool has_values = true;
    for (const Seen& input : seen.Gather(node.inputs)) {
      if (!input.tensor) return;
      is_made_up = is_made_up || input.is_made_up;
      has_values = has_values && (input.tensor->has_data() ||
                                  Holds<FReadsOnlyShape>(node, static_cast<int>(in.size())));
      in.push_back(*input.tensor);
    }
    try {
      std::vector<Tensor> out = InferWithOnes(node, in, is_made_up);
      const auto is_small = [](const Tensor& tensor) { return tensor.size() <= 256; };
      if (has_values && std::all_of(out.begin(), out.end(), is_small)) out = Evaluate(node, in);
      for (int index = 0; index < node.num_outputs; ++index) {
        seen[{id, index}] = {out[index], is_made_up};
      }
    } catch (const Error&) {
      fits = fits && (is_made_up || !must_fit);
      if (AttrOf<FWeights>(node) != nullptr && !IsQuantized(node)) {
        AddUnfitLayer(node, id, in[0].shape());
      }
    }
  }

  /// Whatever size its weight was made for, a layer's result has the same rank.
  void AddUnfitLayer(const Node& node, int id, const Shape& data) {
    std::vector<std::optional<Shape>> known(node.inputs.size());
    known[0] = data;
    InputShapes in(node, known);
    try {
      const Shape shape = (*AttrOf<FInferShape>(node))(node, in)[0];
      seen[{id, 0}] = {Tensor::View(nullptr, DType::kFloat32, shape), true};
    } catch (const Error&) {
      return;  // The data suits no weight at all.
    }
  }

  static std::vector<Tensor> InferWithOnes(const Node& node, std::vector<Tensor> in,
                                           bool& is_made_up) {
    for (size_t attempt = 0; attempt <= in.size(); ++attempt) {
      try {
        return InferOutputs(node, in);
      } catch (const UnknownValue& unknown) {
        Tensor& value = in[unknown.input];
        value = Tensor(value.shape(), std::vector<float>(value.size(), 1)).As(value.dtype());
        is_made_up = true;
      }
    }
    throw Error("the shape depends on an empty tensor");
  }
};

/// The layer that reads an input, through nodes that keep its rank.
const Node* FirstLayer(const Graph& graph, int input) {
  std::vector<bool> reached(graph.size());
  reached[input] = true;
  for (int id = input + 1; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.inputs.empty() || !reached[node.inputs[0].node]) continue;
    if (AttrOf<FWeights>(node) != nullptr) return &node;
    reached[id] = HasFlag<FFollowsLayout>(node) || AttrOf<FChannelsLast>(node) != nullptr;
  }
  return nullptr;
}

std::optional<Shape> ImpliedShape(const Graph& graph, int input) {
  const Node* layer = FirstLayer(graph, input);
  if (layer == nullptr) return std::nullopt;
  const std::optional<Shape>& weight = graph.producer(layer->inputs[1]).shape;
  const WeightInfo info = (*AttrOf<FWeights>(*layer))(*layer);
  if (!weight || weight->rank() < 2 || !info.result_rank) return std::nullopt;
  Shape shape = Shape::Filled(weight->rank(), kSizes[1].extent);
  shape[0] = kSizes[1].batch;
  shape[1] = info.transposed ? (*weight)[0] : (*weight)[1] * info.groups;
  // A transpose, a slice or a concat on the way may have moved or changed the channels.
  const Trial trial(graph, {{graph.nodes[input].name, shape}});
  const std::optional<Tensor>& data = trial.seen[layer->inputs[0]].tensor;
  if (!data || data->shape().rank() != shape.rank() || data->shape()[1] != shape[1]) {
    return std::nullopt;
  }
  Shape open = Shape::Filled(shape.rank(), Shape::kOpen);
  open[1] = shape[1];
  return open;
}

/// For one sample. A network that ends in a flattened layer takes only a few sizes.
std::optional<ShapesByName> SearchShapes(const Graph& graph) {
  constexpr int64_t kLargest = 640;
  std::vector<int64_t> extents{64, 128, 224};
  for (int64_t extent = 1; extent <= kLargest; ++extent) extents.push_back(extent);
  std::optional<ShapesByName> last;
  // An open first axis need not be a batch.
  for (const bool has_batch : {true, false}) {
    for (const int64_t extent : extents) {
      ShapesByName shapes = InputShapesAt(graph, {has_batch ? 1 : extent, extent});
      if (shapes == std::exchange(last, shapes)) continue;
      if (Trial(graph, shapes).fits) return shapes;
    }
  }
  return std::nullopt;
}

}  // namespace

Graph WithImpliedInputShapes(Graph graph) {
  for (int id = 0; id < graph.size(); ++id) {
    Node& node = graph.nodes[id];
    if (node.is_input() && !node.shape) node.shape = ImpliedShape(graph, id);
  }
  return graph;
}

std::optional<ShapesByName> SampleShapes(const Graph& graph) {
  const auto lacks_shape = [](const Node& node) { return node.is_input() && !node.shape; };
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), lacks_shape)) return std::nullopt;
  return SearchShapes(graph);
}

EdgeMap<std::optional<Shape>> InferOpenShapes(const Graph& graph) {
  std::vector<Trial> trials;
  for (const Size size : kSizes) {
    Trial trial(graph, InputShapesAt(graph, size));
    if (trial.fits) trials.push_back(std::move(trial));
  }
  if (trials.empty()) {
    trials.emplace_back(graph, SearchShapes(graph).value_or(InputShapesAt(graph, kSizes[0])));
  }

  EdgeMap<std::optional<Shape>> shapes(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    for (Edge edge{id, 0}; edge.index < node.num_outputs; ++edge.index) {
      std::optional<Shape>& shape = shapes[edge];
      int count = 0;
      bool is_made_up = false;
      for (const Trial& trial : trials) {
        const Trial::Seen& seen = trial.seen[edge];
        if (!seen.tensor) continue;
        shape = count++ == 0 ? seen.tensor->shape() : CommonShape(shape, seen.tensor->shape());
        is_made_up = is_made_up || seen.is_made_up;
      }
      if (shape && (count < 2 || is_made_up)) shape = Shape::Filled(shape->rank(), Shape::kOpen);
      if (node.op == nullptr) shape = node.shape;
    }
  }
  return shapes;
}

}  // namespace requant
