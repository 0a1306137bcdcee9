#include "data/batch_axes.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "graph/recurrent_layers.h"
#include "operator/elementwise/elementwise.h"

namespace requant {
namespace {

std::optional<int> AxisNamedBatch(const Node& input) {
  for (size_t axis = 0; axis < input.axis_names.size(); ++axis) {
    std::string name = input.axis_names[axis];
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (name.find("batch") != std::string::npos) return static_cast<int>(axis);
  }
  return std::nullopt;
}

/// Whether the first two axes of the node's first input are also those of its result.
bool KeepsLeadingAxes(const Node& node) {
  if (const auto* weights = AttrOf<FWeights>(node)) return !(*weights)(node).result_rank;
  return KindOf(node) == OpKind::kIdentity || UnaryOf(node) || BinaryOf(node).has_value() ||
         FamilyOf<WithScalar>(node) != nullptr || node.Is("Embedding") ||
         node.Is("_requant_grouped_embedding") || node.Is("LayerNorm") ||
         KindOf(node) == OpKind::kCast;
}

/// Marks what a recurrent layer takes as its data or state, both of which have the batch on axis 1.
std::vector<bool> FindTimeFirst(const Graph& graph) {
  std::vector<bool> marked(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (AttrOf<FRecurrentWeights>(node) != nullptr) {
      const Names ports = node.op->InputNames(node);
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        if (input == 0 || ports[input].rfind("state", 0) == 0)
          marked[node.inputs[input].node] = true;
      }
    } else if (marked[id] && !node.inputs.empty() && KeepsLeadingAxes(node)) {
      marked[node.inputs[0].node] = true;
    }
  }
  return marked;
}

/// Copies `count` entries of an axis between row-major tensors that differ only in its extent.
void CopyEntries(const Tensor& from, int64_t first, int64_t count, int axis, const Tensor& to,
                 int64_t place) {
  const Shape& shape = from.shape();
  const int64_t bytes = shape.size(axis + 1, shape.rank()) * SizeOf(from.dtype());
  for (int64_t outer = 0; count * bytes > 0 && outer < shape.size(0, axis); ++outer) {
    std::memcpy(static_cast<std::byte*>(to.raw()) + (outer * to.shape()[axis] + place) * bytes,
                static_cast<std::byte*>(from.raw()) + (outer * shape[axis] + first) * bytes,
                count * bytes);
  }
}

}  // namespace

std::map<std::string, int> BatchAxes(const Model& model) {
  const Graph& graph = model.graph();
  const std::vector<bool> is_time_first = FindTimeFirst(graph);
  const bool has_open_batch =
      std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
        return node.is_input() && node.shape && node.shape->rank() > 0 &&
               (*node.shape)[0] == Shape::kOpen;
      });
  std::map<std::string, int> axes;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!node.is_input()) continue;
    const Shape shape = node.shape.value_or(Shape());
    // Beside data of any batch, such an input is a stack of states.
    const bool is_state = has_open_batch && shape.rank() == 3 && shape[0] != Shape::kOpen &&
                          shape[1] == Shape::kOpen && shape[2] != Shape::kOpen;
    const int axis = AxisNamedBatch(node).value_or(is_time_first[id] || is_state ? 1 : 0);
    axes[node.name] = !node.shape || axis < shape.rank() ? axis : 0;
  }
  return axes;
}

int64_t ExtentOfBatch(const Feed& feed, const std::map<std::string, int>& axes) {
  for (const auto& [name, axis] : axes) {
    const auto fed = feed.find(name);
    if (fed != feed.end() && axis < fed->second.shape().rank()) return fed->second.shape()[axis];
  }
  return 1;
}

Tensor SamplesOf(const Tensor& all, int axis, int64_t first, int64_t count) {
  Shape shape = all.shape();
  shape[axis] = count;
  Tensor samples(all.dtype(), shape);
  CopyEntries(all.As(Layout::kRowMajor), first, count, axis, samples, 0);
  return samples;
}

Tensor WithBatchFirst(const Tensor& all, int axis) {
  if (axis == 0 || axis >= all.shape().rank()) return all;
  Shape shape = all.shape();
  std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
  Tensor moved(all.dtype(), shape);
  const Tensor plain = all.As(Layout::kRowMajor);
  Shape of_one = all.shape();
  of_one[axis] = 1;
  const size_t bytes = of_one.size() * SizeOf(all.dtype());
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    void* place = static_cast<std::byte*>(moved.raw()) + sample * bytes;
    CopyEntries(plain, sample, 1, axis, Tensor::View(place, all.dtype(), of_one), 0);
  }
  return moved;
}

Tensor JoinSamples(const std::vector<Tensor>& samples, int axis) {
  Shape shape = samples[0].shape();
  const int64_t each = shape[axis];
  shape[axis] *= static_cast<int64_t>(samples.size());
  Tensor all(samples[0].dtype(), shape);
  for (size_t index = 0; index < samples.size(); ++index) {
    CopyEntries(samples[index].As(Layout::kRowMajor), 0, each, axis, all,
                static_cast<int64_t>(index) * each);
  }
  return all;
}

}  // namespace requant
