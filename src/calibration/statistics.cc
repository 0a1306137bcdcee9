#include "calibration/statistics.h"

#include "graph/inference.h"
#include "operator/nn/layer.h"

namespace requant {

StatisticsCollector::StatisticsCollector(const Graph& graph, int threads, CalibrationMethod method)
    : executor_(graph, threads), method_(method) {}

void StatisticsCollector::OnStart(const std::vector<Tensor>& inputs) {
  const Program& program = executor_.program();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::string& name = program.graph.nodes[program.inputs[index]].name;
    const Shape& shape = inputs[index].shape();
    TensorInfo& seen =
        statistics_.inputs.try_emplace(name, TensorInfo{name, inputs[index].dtype(), shape})
            .first->second;
    seen.shape = CommonShape(seen.shape, shape);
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
  for (size_t input = 0; input < step.in.size() && step.in.size() == call.node.inputs.size();
       ++input) {
    const Edge edge = call.node.inputs[input];
    if (step.in[input].tensor.has_data() && graph.producer(edge).op != nullptr) {
      Observe(edge, call.in[input]);
    }
  }
  if (AttrOf<FLayer>(call.node) != nullptr) {
    statistics_.layers[call.node.name].Add(call.node, call.in[0]);
  }
}

void StatisticsCollector::Observe(Edge edge, const Tensor& values) {
  if (values.dtype() != DType::kFloat32) return;
  const std::string name = executor_.program().graph.TensorName(edge);
  statistics_.tensors.try_emplace(name, method_ != CalibrationMethod::kNaive)
      .first->second.Add(values);
}

}  // namespace requant
