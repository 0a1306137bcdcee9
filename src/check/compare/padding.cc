#include "check/compare/padding.h"

#include <algorithm>

#include "data/batch_axes.h"
#include "graph_pass/analysis/masks.h"
#include "operator/matrix/products.h"

namespace requant {
namespace {

std::vector<bool> SourcesOf(const Graph& graph, int last) {
  std::vector<bool> sources(graph.size());
  sources[last] = true;
  for (int id = last; id >= 0; --id) {
    if (!sources[id]) continue;
    for (const Edge input : graph.nodes[id].inputs) sources[input.node] = true;
  }
  return sources;
}

/// Marks what follows from an input that the softmax does not read, or reads only for its queries.
std::vector<bool> FindForeignNodes(const Graph& graph, int softmax) {
  const std::vector<bool> read = SourcesOf(graph, softmax);
  int product = softmax;
  while (!read[product] || KindOf(graph.nodes[product]) != OpKind::kMatrixProduct) --product;
  const std::vector<bool> queries = SourcesOf(graph, graph.nodes[product].inputs[0].node);
  const std::vector<bool> keys = SourcesOf(graph, graph.nodes[product].inputs[1].node);
  std::vector<bool> foreign(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    foreign[id] = graph.nodes[id].is_input() && (!read[id] || (queries[id] && !keys[id]));
    for (const Edge input : graph.nodes[id].inputs)
      foreign[id] = foreign[id] || foreign[input.node];
  }
  return foreign;
}

}  // namespace

Padding::Padding(const Tensor& shares, int64_t samples) : samples_(samples) {
  const Shape& shape = shares.shape();
  if (shape.rank() < 3 || shares.size() == 0) return;
  // What was taken for the batch may count positions.
  if (samples_ < 1 || shape[0] % samples_ != 0) samples_ = 1;
  positions_ = shape.back();
  hidden_.assign(samples_ * positions_, true);
  const int64_t sample_size = shares.size() / samples_;
  const float* values = shares.data<float>();
  for (int64_t i = 0; i < shares.size(); ++i) {
    if (values[i] > 0) hidden_[i / sample_size * positions_ + i % positions_] = false;
  }
  const auto count = std::count(hidden_.begin(), hidden_.end(), true);
  if (count == 0 || count == samples_ * positions_) hidden_.clear();
}

std::optional<Tensor> Padding::LeftOutOf(const Tensor& values) const {
  Shape shape = values.shape();
  if (hidden_.empty() || shape.rank() < 2 || values.size() == 0 ||
      values.layout() != Layout::kRowMajor) {
    return std::nullopt;
  }
  if (shape.rank() == 2 && shape[0] == samples_ * positions_)
    shape = {samples_, positions_, shape[1]};
  // From the back, since as many heads as positions would come first.
  int axis = shape.rank() - 2;
  while (axis >= 0 && shape[axis] != positions_) --axis;
  const int sample_axis = axis == 0 ? 1 : 0;
  if (axis < 0 || shape.rank() < 3 || shape[sample_axis] % samples_ != 0) return std::nullopt;

  const int64_t cols = shape.back();
  const auto index_on = [&](int on, int64_t row) {
    return row / shape.size(on + 1, shape.rank() - 1) % shape[on];
  };
  std::vector<float> kept;
  for (int64_t row = 0; row < values.size() / cols; ++row) {
    const int64_t sample = index_on(sample_axis, row) / (shape[sample_axis] / samples_);
    if (hidden_[sample * positions_ + index_on(axis, row)]) continue;
    kept.insert(kept.end(), values.data<float>() + row * cols,
                values.data<float>() + (row + 1) * cols);
  }
  Shape result = Shape::Filled(values.shape().rank(), 1);
  result[0] = static_cast<int64_t>(kept.size()) / cols;
  result[result.rank() - 1] = cols;
  return Tensor(result, kept);
}

PaddingFinder::PaddingFinder(const Graph& graph, int threads) {
  const std::vector<bool> masked = FindMaskedAttention(graph);
  GraphBuilder builder;
  std::optional<Edge> softmax;
  for (int id = 0; id < graph.size() && !softmax; ++id) {
    if (masked[id] && !graph.nodes[id].holder) softmax = Edge{id, 0};
  }
  if (!softmax) return;
  batch_axes_ = BatchAxes(Model(graph));
  is_foreign_ = FindForeignNodes(graph, softmax->node);
  for (const Node& node : graph.nodes) builder.Add(node);
  to_softmax_ = std::make_unique<Executor>(std::move(builder).Finish({{"", *softmax}}), threads);
}

Padding PaddingFinder::Find(const Feed& feed) const {
  if (!to_softmax_ || feed.empty()) return {};
  return {to_softmax_->Run(feed)[0].tensor.As(DType::kFloat32), ExtentOfBatch(feed, batch_axes_)};
}

}  // namespace requant
