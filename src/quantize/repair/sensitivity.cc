#include "quantize/repair/sensitivity.h"

#include "check/compare/measure.h"
#include "check/compare/output_tally.h"
#include "check/compare/sound.h"
#include "data/batches.h"
#include "graph/forward.h"
#include "graph_pass/quantize/nearest_codes.h"
#include "kernel/conv/integer_conv.h"
#include "kernel/elementwise/bytes.h"
#include "kernel/elementwise/combine.h"
#include "operator/nn/weight_matrix.h"
#include "requant/plugin/parallel.h"

namespace requant {
namespace {

void RoundInPlace(float* values, int64_t count, Range range, DType dtype) {
  const Encoding encoding = EncodingOf(range, dtype);
  const float step = StepOf(encoding);
  std::vector<uint8_t> codes(count);
  kernel::CombineBlock({kernel::Formula::kQuantize,
                        1,
                        count,
                        {values, DType::kFloat32, count, 0, &encoding.scale},
                        {},
                        {codes.data(), dtype, count, encoding}});
  kernel::CombineBlock({kernel::Formula::kScale,
                        1,
                        count,
                        {codes.data(), dtype, count, encoding.zero_point, &step},
                        {},
                        {values, DType::kFloat32, count, {}}});
}

Range ExtremesOf(const float* values, int64_t count) {
  const Range extremes = kernel::Bytes().extremes(values, count);
  return extremes.min <= extremes.max ? extremes : Range{};
}

double SquaredErrorIn(const float* values, int64_t count, Range range, DType dtype) {
  std::vector<float> rounded(values, values + count);
  RoundInPlace(rounded.data(), count, range, dtype);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double error = rounded[i] - values[i];
    if (std::isfinite(error)) sum += error * error;
  }
  return sum;
}

class Rounder final : public Executor::Observer {
 public:
  Rounder(const Graph& graph, const std::string& tensor, const std::optional<Range>& range,
          DType dtype)
      : range_(range), dtype_(dtype) {
    for (int id = 0; id < graph.size(); ++id) {
      for (int index = 0; index < graph.nodes[id].num_outputs; ++index) {
        if (graph.TensorName({id, index}) == tensor) edge_ = {id, index};
      }
    }
  }

  void Round(const Tensor& tensor) {
    if (tensor.size() == 0) return;
    auto* values = tensor.data<float>();
    // A row is what lies side by side: the last axis, or the channels of a pixel.
    const int rank = tensor.shape().rank();
    const bool is_image = tensor.layout() == Layout::kChannelsLast && rank > 1;
    const int64_t cols = rank > 0 ? tensor.shape()[is_image ? 1 : rank - 1] : 1;
    const int64_t rows = tensor.size() / cols;
    if (!range_) {
      for (int64_t row = 0; row < rows; ++row)
        RoundInPlace(values + row * cols, cols, ExtremesOf(values + row * cols, cols), dtype_);
      return;
    }
    // Some of the rows show how the two kinds of rounding compare.
    constexpr int64_t kSampledRows = 512;
    for (int64_t row = 0; row < rows; row += (rows / kSampledRows) | 1) {
      const float* given = values + row * cols;
      error_per_tensor_ += SquaredErrorIn(given, cols, *range_, dtype_);
      error_per_row_ += SquaredErrorIn(given, cols, ExtremesOf(given, cols), DType::kUint8);
    }
    RoundInPlace(values, tensor.size(), *range_, dtype_);
  }

  /// Of the error, what would be left with a range for each row.
  double row_share() const {
    return error_per_tensor_ > 0 ? error_per_row_ / error_per_tensor_ : 1;
  }

  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    if (step.node == edge_.node && !step.changes_layout) Round(call.out[edge_.index]);
  }

 private:
  Edge edge_;
  std::optional<Range> range_;
  DType dtype_;
  double error_per_tensor_ = 0;
  double error_per_row_ = 0;
};

/// Computes one layer again, with its weights rounded.
class WeightRounder final : public Executor::Observer {
 public:
  WeightRounder(const Graph& graph, const Node& layer) : layer_(layer) {
    for (const Edge input : layer.inputs) inputs_.push_back(graph.producer(input).value);
    const WeightMatrix matrix(inputs_[1].shape(), WeightInfoOf(layer));
    const Tensor rows = matrix.ToRows(inputs_[1]).Clone();
    const bool is_depthwise =
        kernel::IsDepthwise(matrix.groups(), matrix.group_inputs(), matrix.rows());
    const Rounded rounded = RoundToNearest(rows, {!is_depthwise}, 0, {});
    const int8_t* codes = rounded.codes.data<int8_t>();
    float* values = rows.data<float>();
    for (int64_t row = 0, cols = matrix.cols(); row < matrix.rows(); ++row) {
      const float step = rounded.max.data<float>()[row] / INT8_MAX;
      for (int64_t i = row * cols; i < (row + 1) * cols; ++i)
        values[i] = step * static_cast<float>(codes[i]);
    }
    inputs_[1] = matrix.FromRows(rows);
  }

  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    if (step.changes_layout || call.node.name != layer_.name) return;
    inputs_[0] = call.in[0];
    Copy(Evaluate(layer_, inputs_)[0], call.out[0]);
  }

 private:
  const Node& layer_;
  std::vector<Tensor> inputs_;
};

/// Computes one node again, quantized by itself.
class NodeRounder final : public Executor::Observer {
 public:
  NodeRounder(const Graph& graph, const Node& node, Scheme scheme, int threads)
      : graph_(graph), node_(node), scheme_(scheme), threads_(threads) {}

  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    if (step.changes_layout || call.node.name != node_.name) return;
    Feed feed;
    GraphBuilder builder;
    Node alone = node_;
    alone.name = "node";
    for (size_t input = 0; input < alone.inputs.size(); ++input) {
      const Tensor& constant = graph_.producer(node_.inputs[input]).value;
      const std::string name = Format("input{}", input);
      if (!constant.has_data()) feed[name] = call.in[input];
      alone.inputs[input] = constant.has_data()
                                ? builder.Parameter(name, constant)
                                : builder.Add(Node::Input(name, call.in[input].dtype()));
    }
    const int id = builder.Add(alone).node;
    std::vector<Output> outputs(alone.num_outputs);
    for (int index = 0; index < alone.num_outputs; ++index) outputs[index].edge = {id, index};
    if (!quantized_) {
      Recipe recipe{Model(std::move(builder).Finish(outputs))};
      recipe.nodes[alone.name].scheme = scheme_;
      quantized_.emplace(QuantizeGraph(recipe).graph(), threads_);
    }
    const std::vector<NamedTensor> results = quantized_->Run(feed);
    for (size_t index = 0; index < results.size(); ++index)
      Copy(results[index].tensor, call.out[index]);
  }

 private:
  const Graph& graph_;
  const Node& node_;
  Scheme scheme_;
  int threads_;
  std::optional<Executor> quantized_;
};

class WorkCounter final : public Executor::Observer {
 public:
  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    if (step.changes_layout) return;
    // A node in a loop runs many times.
    Work& own = work[call.node.name];
    own.multiply_adds += static_cast<double>(step.binding->step.multiply_adds);
    own.elements += static_cast<double>(call.out[0].size());
  }

  std::map<std::string, Work> work;
};

}  // namespace

Sensitivity::Sensitivity(const Graph& graph, const std::vector<Batch>& samples, int threads)
    : threads_(threads),
      decisions_(WithoutCacheOutputs(graph), threads),
      graph_(decisions_.Measurable(WithoutCacheOutputs(graph))),
      executor_(graph_, threads),
      samples_(samples) {
  WorkCounter counter;
  feeds_.push_back(decisions_.AddTo(samples[0].feed));
  expected_.push_back(Measure(feeds_[0], &counter));
  work_ = std::move(counter.work);
  for (const auto& [name, input] : samples[0].feed)
    work_[name].elements = static_cast<double>(input.size());
}

bool Sensitivity::LimitWork(size_t measurements, double multiply_adds) {
  constexpr double kPerElement = 16;
  constexpr double kPerNode = 1e5;
  double run = 0;
  for (const auto& [name, work] : work_)
    run += work.multiply_adds + kPerElement * work.elements + kPerNode;
  const double affordable = multiply_adds / (run * static_cast<double>(measurements));
  batch_count_ =
      static_cast<size_t>(std::clamp(affordable, 1.0, static_cast<double>(samples_.size())));
  return affordable >= 1;
}

RoundingNoise Sensitivity::OfTensor(const std::string& tensor, const std::optional<Range>& range,
                                    DType dtype) {
  Rounder rounder(executor_.program().graph, tensor, range, dtype);
  const double noise = NoiseWith(rounder, [&](Feed& feed) {
    if (const auto input = feed.find(tensor); input != feed.end()) {
      rounder.Round(input->second = input->second.As(DType::kFloat32).Clone());
    }
  });
  return {noise, noise * rounder.row_share()};
}

const Node* Sensitivity::Find(const std::string& name) const {
  const auto node = std::find_if(graph_.nodes.begin(), graph_.nodes.end(),
                                 [&](const Node& each) { return each.name == name; });
  return node != graph_.nodes.end() ? &*node : nullptr;
}

double Sensitivity::OfWeights(const std::string& layer) {
  const Node* node = Find(layer);
  if (node == nullptr) return 0;
  WeightRounder rounder(graph_, *node);
  return NoiseWith(rounder, [](Feed&) {});
}

double Sensitivity::OfChange(Executor::Observer& observer, const OutputKinds& kinds) {
  const std::vector<OutputRole> roles =
      RolesOfOutputs(graph_, expected_[0], SampleCount(samples_[0]), kinds);
  std::map<size_t, OutputTally> tokens;
  for (size_t output = 0; output < roles.size(); ++output) {
    if (roles[output].kind == OutputKind::kTokens) tokens[output] = {roles[output], {}};
  }
  if (tokens.empty()) return NoiseWith(observer, [](Feed&) {});
  for (size_t sample = 0; sample < batch_count_; ++sample) {
    const std::vector<NamedTensor> results = RunSample(sample, observer, [](Feed&) {});
    for (auto& [output, tally] : tokens) {
      tally.Add(expected_[sample][output].tensor, results[output].tensor, {});
    }
  }
  double sum = 0;
  for (const auto& [output, tally] : tokens) {
    if (std::isfinite(tally.divergence / tally.rows)) sum += tally.divergence / tally.rows;
  }
  return sum;
}

double Sensitivity::OfNode(const std::string& name, Scheme scheme) {
  const Node* node = Find(name);
  if (node == nullptr) return 0;
  NodeRounder rounder(graph_, *node, scheme, threads_);
  return NoiseWith(rounder, [](Feed&) {});
}

std::vector<NamedTensor> Sensitivity::Measure(const Feed& feed,
                                              Executor::Observer* observer) const {
  std::vector<NamedTensor> results = executor_.Run(feed, observer);
  for (NamedTensor& result : results) {
    if (decisions_.IsSound(result)) result.tensor = Spectrogram(result.tensor);
  }
  return results;
}

std::vector<NamedTensor> Sensitivity::RunSample(size_t sample, Executor::Observer& observer,
                                                const std::function<void(Feed&)>& change) {
  while (expected_.size() <= sample) {
    feeds_.push_back(decisions_.AddTo(samples_[expected_.size()].feed));
    expected_.push_back(Measure(feeds_.back(), nullptr));
  }
  Feed feed = feeds_[sample];
  change(feed);
  return Measure(feed, &observer);
}

double Sensitivity::NoiseWith(Executor::Observer& observer,
                              const std::function<void(Feed&)>& change) {
  const size_t outputs = expected_[0].size();
  std::vector<double> signal(outputs);
  std::vector<double> noise(outputs);
  for (size_t sample = 0; sample < batch_count_; ++sample) {
    const std::vector<NamedTensor> results = RunSample(sample, observer, change);
    for (size_t output = 0; output < outputs; ++output) {
      const Tensor& wanted = expected_[sample][output].tensor;
      const Tensor& found = results[output].tensor;
      if (wanted.dtype() != DType::kFloat32 || wanted.shape() != found.shape()) continue;
      const float* a = wanted.data<float>();
      const float* b = found.data<float>();
      for (int64_t i = 0, count = wanted.size(); i < count; ++i) {
        if (!std::isfinite(a[i] - b[i])) continue;
        signal[output] += double{a[i]} * a[i];
        noise[output] += double{a[i] - b[i]} * (a[i] - b[i]);
      }
    }
  }
  double mean = 0;
  for (size_t output = 0; output < outputs; ++output) {
    if (signal[output] > 0) mean += noise[output] / signal[output] / static_cast<double>(outputs);
  }
  return mean;
}

}  // namespace requant
