#include "quantize/statistics/statistics.h"

#include "data/batch_axes.h"
#include "data/batches.h"
#include "graph/inference/inference.h"
#include "interop/onnx/import/random_seeds.h"
#include "operator/nn/layer.h"

namespace requant {

void Statistics::Merge(const Statistics& other) {
  samples += other.samples;
  for (const auto& [name, histogram] : other.tensors) {
    const auto [own, is_new] = tensors.try_emplace(name, histogram);
    if (!is_new) own->second.Merge(histogram);
  }
  for (const auto& [name, extremes] : other.channels) channels[name].Merge(extremes);
  for (const auto& [name, extremes] : other.input_channels) input_channels[name].Merge(extremes);
  for (const auto& [name, moments] : other.layers) layers[name].Merge(moments);
  for (const auto& [name, input] : other.inputs) {
    TensorInfo& own = inputs.try_emplace(name, input).first->second;
    own.shape = CommonShape(own.shape, input.shape);
  }
  for (const auto& [name, more] : other.likeness) likeness[name].Merge(more);
  nodes_that_ran.insert(other.nodes_that_ran.begin(), other.nodes_that_ran.end());
}

StatisticsCollector::StatisticsCollector(const Graph& graph, int threads,
                                         const Techniques& techniques)
    : executor_(graph, threads),
      padding_finder_(graph, threads),
      // Some techniques look at a histogram, whatever the method.
      method_(techniques.range_method == CalibrationMethod::kNaive &&
                      (techniques.headroom || techniques.function_ranges || techniques.row_ranges ||
                       techniques.int16)
                  ? CalibrationMethod::kMse
                  : techniques.range_method),
      batch_axes_(BatchAxes(Model(graph))),
      needs_channels_(techniques.equalization || techniques.smoothquant || techniques.int16) {}

void StatisticsCollector::Add(const Batch& batch) {
  Feed feed = batch.feed;
  // With one seed, every batch would show the same few random numbers.
  for (const int id : executor_.program().inputs) {
    const Node& input = executor_.program().graph.nodes[id];
    if (input.name == onnx::kSeedInput && input.default_value.has_data()) {
      feed.try_emplace(input.name,
                       Tensor(input.default_value.shape(), std::vector{statistics_.samples}));
    }
  }
  statistics_.samples += std::max<int64_t>(SampleCount(batch), 1);
  if (method_ != CalibrationMethod::kNone) padding_ = padding_finder_.Find(feed);
  executor_.Run(feed, this);
}

void StatisticsCollector::OnStart(const std::vector<Tensor>& inputs) {
  const Program& program = executor_.program();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::string& name = program.graph.nodes[program.inputs[index]].name;
    const Shape& shape = inputs[index].shape();
    TensorInfo& seen =
        statistics_.inputs.try_emplace(name, TensorInfo{name, inputs[index].dtype(), shape})
            .first->second;
    seen.shape = CommonShape(seen.shape, shape);
    const int batch_axis = batch_axes_.at(name);
    if (batch_axis == 1 && shape.rank() > 1) time_major_batch_ = shape[1];
    statistics_.likeness[name].Add(WithBatchFirst(inputs[index], batch_axis));
    Observe({program.inputs[index], 0}, inputs[index]);
  }
}

void StatisticsCollector::OnStep(const PlannedStep& step, const OpCall& call) {
  if (step.changes_layout || method_ == CalibrationMethod::kNone) return;
  statistics_.nodes_that_ran.insert(call.node.name);
  for (int index = 0; index < call.node.num_outputs; ++index) {
    Observe({step.node, index}, call.out[index]);
  }
  // What binding computed from the shapes is the result of no step.
  const Graph& graph = executor_.program().graph;
  const std::vector<Tensor>& bound = step.binding->in;
  for (size_t input = 0; input < bound.size() && bound.size() == call.node.inputs.size(); ++input) {
    const Edge edge = call.node.inputs[input];
    if (bound[input].has_data() && graph.producer(edge).op != nullptr) {
      Observe(edge, call.in[input]);
    }
  }
  if (AttrOf<FWeights>(call.node) != nullptr) ObserveData(call.node, call.in[0]);
}

Tensor StatisticsCollector::WithoutPadding(Edge edge, const Tensor& values) const {
  return padding_finder_.Concerns(edge.node) ? padding_.LeftOutOf(values).value_or(values) : values;
}

void StatisticsCollector::Observe(Edge edge, const Tensor& all) {
  if (all.dtype() != DType::kFloat32) return;
  const Tensor values = WithoutPadding(edge, all);
  const std::string name = executor_.program().graph.TensorName(edge);
  statistics_.tensors.try_emplace(name, method_ != CalibrationMethod::kNaive)
      .first->second.Add(values);
  // Those of the layers show how varied the samples are.
  if (needs_channels_ || AttrOf<FWeights>(executor_.program().graph.producer(edge)) != nullptr) {
    const Shape& shape = values.shape();
    const bool is_time_major = shape.rank() > 2 && values.layout() == Layout::kRowMajor &&
                               shape[1] == time_major_batch_ && shape[0] != time_major_batch_;
    statistics_.channels[name].Add(WithBatchFirst(values, is_time_major ? 1 : 0));
  }
}

void StatisticsCollector::ObserveData(const Node& layer, const Tensor& data) {
  // Only here do an input's channels vary fastest.
  if (needs_channels_ && LayerOf(layer).channels_last &&
      executor_.program().graph.producer(layer.inputs[0]).is_input()) {
    statistics_.input_channels[layer.name].Add(data);
  }
  const bool takes_last_axis = !WeightInfoOf(layer).result_rank || data.shape().rank() == 2;
  statistics_.layers[layer.name].Add(
      layer, takes_last_axis ? WithoutPadding(layer.inputs[0], data) : data);
}

}  // namespace requant
