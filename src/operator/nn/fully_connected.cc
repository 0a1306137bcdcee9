// FullyConnected, float and quantized.

#include "operator/nn/layer.h"
#include "operator/quantization/quantized_layer.h"

namespace requant {
namespace {

struct FullyConnectedParam : dmlc::Parameter<FullyConnectedParam> {
  int num_hidden;
  bool no_bias;
  bool flatten;

  DMLC_DECLARE_PARAMETER(FullyConnectedParam) {
    DMLC_DECLARE_FIELD(num_hidden).set_lower_bound(1).describe("Outputs for each row.");
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Takes no bias.");
    DMLC_DECLARE_FIELD(flatten).set_default(true).describe(
        "A row is all axes after the first, and not only the last.");
  }
};
REQUANT_REGISTER_PARAMETER(FullyConnectedParam);

/// The first axis that belongs to a row.
int RowStart(const Node& node, const Shape& data) {
  if (data.rank() == 0) Fail("data is a scalar, but needs at least one axis");
  return node.param<FullyConnectedParam>().flatten ? 1 : data.rank() - 1;
}

WeightInfo DenseWeights(const Node& node) {
  const auto& param = node.param<FullyConnectedParam>();
  return {!param.no_bias, 1, false, param.flatten ? std::optional(2) : std::nullopt};
}

Shape DenseShape(const Node& node, InputShapes& in) {
  const Shape data = node.param<FullyConnectedParam>().flatten ? in.symbolic(0, 2) : in.symbolic(0);
  const int start = RowStart(node, data);
  const int64_t outputs = node.param<FullyConnectedParam>().num_hidden;
  in.Expect(1, {outputs, CountElements(data, start)});
  Shape result(data.begin(), data.begin() + start);
  result.push_back(outputs);
  return result;
}

/// The rows are the pixels of one line, under a window of one tap.
kernel::Window DenseWindow(const Node& node, const std::optional<Shape>& data) {
  kernel::Window window;
  if (data) window.x.in = window.x.out = data->size(0, RowStart(node, *data));
  return window;
}

}  // namespace

REQUANT_REGISTER_OP(FullyConnected)
    .describe("Multiplies rows of data by the transpose of a weight matrix, and adds a bias.")
    .params<FullyConnectedParam>()
    .family(FloatLayer({DenseWeights, DenseShape, DenseWindow, false},
                       "_requant_fused_fully_connected"));

REQUANT_REGISTER_OP(_contrib_quantized_fully_connected)
    .describe("Multiplies rows of 8-bit data by int8 weights, into exact int32 sums.")
    .family(QuantizedLayer("FullyConnected", "_requant_fused_quantized_fully_connected"));

REQUANT_REGISTER_OP(_requant_row_fully_connected)
    .describe(
        "Multiplies rows of 8-bit data, each with its own range, by int8 weights, into floats.")
    .family(RowLayer("FullyConnected"));

REQUANT_REGISTER_OP(_requant_int16_fully_connected)
    .describe("Multiplies rows of int16 data by int8 weights, into floats.")
    .family(Int16Layer("FullyConnected"));

}  // namespace requant
