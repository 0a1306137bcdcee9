#include "graph_pass/quantize/float_names.h"

namespace requant {

bool IsConversion(const Node& node) {
  return (IsQuantizer(node) && node.num_outputs > 1) || node.Is("_contrib_requantize") ||
         node.Is("_contrib_dequantize");
}

bool RoundsAnActivation(const Graph& graph, const Node& node) {
  return TakesCalibratedRange(node) &&
         !(IsQuantizer(node) && graph.producer(node.inputs[0]).is_parameter);
}

std::string FloatTensorName(const Graph& graph, Edge tensor) {
  while (tensor.index == 0 && IsConversion(graph.producer(tensor))) {
    const Edge source = graph.producer(tensor).inputs[0];
    // A float model may dequantize an input by itself.
    if (graph.producer(tensor).Is("_contrib_dequantize") && !IsQuantized(graph.producer(source)))
      break;
    tensor = source;
  }
  const Node& node = graph.producer(tensor);
  if (IsQuantized(node) && !IsConversion(node)) {
    // A float operator may call its outputs otherwise than its quantized one.
    if (const std::vector<Node> form = FloatFormOf(node); !form.empty()) {
      const Names names = form.back().op->OutputNames(form.back());
      if (tensor.index < static_cast<int>(names.size()))
        return node.name + "_" + names[tensor.index];
    }
  }
  return graph.TensorName(tensor);
}

}  // namespace requant
