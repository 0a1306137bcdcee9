#include "quantize/repair/sensitivity.h"

#include "check/compare/selections.h"
#include "kernel/elementwise/bytes.h"
#include "kernel/elementwise/combine.h"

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

  void Round(const Tensor& tensor) const {
    if (tensor.size() == 0) return;
    auto* values = tensor.data<float>();
    if (range_) return RoundInPlace(values, tensor.size(), *range_, dtype_);
    const int64_t cols = tensor.shape().rank() > 0 ? tensor.shape().back() : 1;
    for (float* row = values; row < values + tensor.size(); row += cols) {
      const Range extremes = kernel::Bytes().extremes(row, cols);
      if (extremes.min <= extremes.max) RoundInPlace(row, cols, extremes, dtype_);
    }
  }

  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    if (step.node == edge_.node && !step.changes_layout) Round(call.out[edge_.index]);
  }

 private:
  Edge edge_;
  std::optional<Range> range_;
  DType dtype_;
};

class WorkCounter final : public Executor::Observer {
 public:
  void OnStart(const std::vector<Tensor>& /*inputs*/) override {}
  void OnStep(const PlannedStep& step, const OpCall& call) override {
    if (step.changes_layout) return;
    work[call.node.name] = {static_cast<double>(step.step.multiply_adds),
                            static_cast<double>(call.out[0].size())};
  }

  std::map<std::string, Work> work;
};

}  // namespace

Sensitivity::Sensitivity(const Graph& graph, const std::vector<Batch>& samples, int threads)
    : executor_(WithSmoothOutputs(graph), threads) {
  feeds_.reserve(samples.size());
  for (const Batch& batch : samples) feeds_.push_back(batch.feed);
  WorkCounter counter;
  expected_.push_back(executor_.Run(feeds_[0], &counter));
  work_ = std::move(counter.work);
  for (const auto& [name, input] : feeds_[0])
    work_[name].elements = static_cast<double>(input.size());
}

bool Sensitivity::LimitWork(size_t measurements, double multiply_adds) {
  constexpr double kPerElement = 16;
  constexpr double kPerNode = 1e5;
  double run = 0;
  for (const auto& [name, work] : work_)
    run += work.multiply_adds + kPerElement * work.elements + kPerNode;
  const double affordable = multiply_adds / (run * static_cast<double>(measurements));
  feeds_.resize(
      static_cast<size_t>(std::clamp(affordable, 1.0, static_cast<double>(feeds_.size()))));
  while (expected_.size() < feeds_.size())
    expected_.push_back(executor_.Run(feeds_[expected_.size()]));
  return affordable >= 1;
}

double Sensitivity::Measure(const std::string& tensor, const std::optional<Range>& range,
                            DType dtype) const {
  Rounder rounder(executor_.program().graph, tensor, range, dtype);
  const size_t outputs = expected_[0].size();
  std::vector<double> signal(outputs);
  std::vector<double> noise(outputs);
  for (size_t sample = 0; sample < std::min(feeds_.size(), expected_.size()); ++sample) {
    Feed feed = feeds_[sample];
    if (const auto input = feed.find(tensor); input != feed.end()) {
      rounder.Round(input->second = input->second.As(DType::kFloat32).Clone());
    }
    const std::vector<NamedTensor> results = executor_.Run(feed, &rounder);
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
