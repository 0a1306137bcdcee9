#include "interop/onnx/import/operators/loop_import.h"

namespace requant::onnx {

Edge LoopImport::AddState(Edge first, bool keeps_shape) {
  states_.push_back(node_.Emit("_requant_loop_state", {first}, {{"keeps_shape", keeps_shape}}));
  return states_.back();
}

Edge LoopImport::Counter() {
  if (counter_) return *counter_;
  return counter_.emplace(
      node_.Emit("_requant_loop_state", {node_.Scalar(0, DType::kInt64)}, {{"keeps_shape", true}}));
}

Edges LoopImport::Finish(Edge count, std::optional<Edge> condition,
                         std::optional<Edge> next_condition) {
  const size_t output_count = scans.size() + states_.size();
  if (counter_) {
    states_.push_back(*counter_);
    next_states.push_back(node_.EmitOnnx("Add", {*counter_, node_.Scalar(1, DType::kInt64)}));
  }
  const Edge holds = node_.Scalar(1, DType::kBool);
  Edges results = next_states;
  results.insert(results.end(), scans.begin(), scans.end());
  results.push_back(next_condition.value_or(holds));
  const Edges captures = Captures(results);
  Edges inputs{count, condition.value_or(holds)};
  inputs.insert(inputs.end(), captures.begin(), captures.end());
  inputs.insert(inputs.end(), states_.begin(), states_.end());
  inputs.insert(inputs.end(), results.begin(), results.end());
  Edges outputs = node_.EmitAll("_requant_loop", inputs,
                                {{"num_captures", captures.size()},
                                 {"num_states", states_.size()},
                                 {"num_scans", scans.size()}});
  outputs.resize(output_count);
  return outputs;
}

Edges LoopImport::Captures(const Edges& results) const {
  std::set<int> seen;
  for (const Edge state : states_) seen.insert(state.node);
  Edges captures;
  for (Edges open = results; !open.empty();) {
    const Edge edge = open.back();
    open.pop_back();
    const Node& producer = node_.producer(edge);
    if (producer.op == nullptr || node_.is_constant(edge) || !seen.insert(edge.node).second)
      continue;
    if (edge.node < first_node_) {
      captures.push_back(edge);
    } else {
      open.insert(open.end(), producer.inputs.begin(), producer.inputs.end());
    }
  }
  return captures;
}

Edge WithFirstAxisAt(NodeImport& node, Edge stack, int64_t axis) {
  if (axis == 0) return stack;
  return node.Emit("_np_moveaxis", {stack}, {{"source", Ints{0}}, {"destination", Ints{axis}}});
}

}  // namespace requant::onnx
