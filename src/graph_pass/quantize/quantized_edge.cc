#include "graph_pass/quantize/quantized_edge.h"

#include "operator/nn/layer.h"

namespace requant {

std::vector<Edge> InputsFor(const std::vector<Operand>& operands) {
  std::vector<Edge> inputs(operands.size());
  for (size_t index = 0; index < operands.size(); ++index) {
    const auto* codes = std::get_if<QuantizedEdge>(&operands[index]);
    inputs[index] = codes != nullptr ? codes->data : std::get<Edge>(operands[index]);
    if (codes != nullptr) inputs.insert(inputs.end(), {codes->min, codes->max});
  }
  return inputs;
}

std::vector<Operand> OperandsOf(const Node& node) {
  const std::vector<Edge>& in = node.inputs;
  const auto has_range = [&](int index) { return !StaysFloat(node, index); };
  // A residual comes after everything else, with its range.
  const int end = static_cast<int>(in.size()) - (HasResidual(node) ? 3 : 0);
  int count = 0;
  int taken = 0;
  while (taken < end) taken += has_range(count++) ? 3 : 1;
  if (taken != end) Fail("its inputs are not data followed by a minimum and maximum for each");

  std::vector<Operand> operands;
  for (int index = 0, range = count; index < count; ++index) {
    if (has_range(index)) {
      operands.emplace_back(QuantizedEdge{in[index], in[range], in[range + 1]});
      range += 2;
    } else {
      operands.emplace_back(in[index]);
    }
  }
  if (HasResidual(node)) operands.emplace_back(QuantizedEdge{in[end], in[end + 1], in[end + 2]});
  return operands;
}

QuantizedEdge QuantizedOperand(const Node& node, int index) {
  return std::get<QuantizedEdge>(OperandsOf(node).at(index));
}

QuantizedEdge AddQuantizedParameter(GraphBuilder& graph, const std::string& name,
                                    const Tensor& codes, const Tensor& min, const Tensor& max) {
  return {graph.Parameter(name, codes), graph.Parameter(name + "_min", min),
          graph.Parameter(name + "_max", max)};
}

}  // namespace requant
