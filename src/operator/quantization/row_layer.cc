// The forward of a fully connected layer whose data has a range for each row.

#include "kernel/matmul/weight_product.h"
#include "operator/nn/layer.h"
#include "operator/quantization/layer_inputs.h"
#include "operator/quantization/quantized_layer.h"

namespace requant {
namespace {

Shapes RowLayerShapes(const Node& node, InputShapes& in) {
  const Shape result = LayerShape(node, in);
  Shape rows = in.symbolic(0);
  std::fill(rows.begin() + result.rank() - 1, rows.end(), 1);
  const int range = LayerPorts(node).data_range();
  in.Expect(range, rows);
  in.Expect(range + 1, rows);
  ExpectParameterRanges(node, in);
  return {result};
}

kernel::RowScaledProduct ProductOf(const OpCall& call) {
  kernel::Filter filter = FilterOf(call.node, call.in[1]);
  const Quantized weight = Quantized::In(call, 1, LayerPorts(call.node).weight_range());
  std::vector<float> scales;
  std::vector<float> bias;
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    scales.push_back(StepOf(ChannelEncoding(weight, channel)));
    bias.push_back(static_cast<float>(RealBias(call, channel)));
  }
  return {std::move(filter), std::move(scales), std::move(bias)};
}

class PreparedRowLayer final : public PreparedOp {
 public:
  explicit PreparedRowLayer(const OpCall& call) : product_(ProductOf(call)) {}

  bool Absorbs(int input) const override { return input == 1; }

  Step Bind(const OpCall& call) const override {
    const kernel::Window window = LayerOf(call.node).window(call.node, call.in[0].shape());
    return {[this, window](const OpCall& now) { Run(now, window); },
            ScratchPieces::BytesFor<Encoding>(window.out_pixels()) + product_.ScratchBytes(window),
            product_.name(window) + " by rows", MultiplyAdds(call, window)};
  }

 private:
  void Run(const OpCall& call, const kernel::Window& window) const {
    const Quantized data = Quantized::In(call, 0, LayerPorts(call.node).data_range());
    ScratchPieces scratch(call.scratch);
    auto* encodings = scratch.Take<Encoding>(window.out_pixels());
    for (int64_t row = 0; row < window.out_pixels(); ++row) encodings[row] = data.encoding(row);
    product_.Run(window, data.data.raw(), data.data.dtype(), encodings, call.out[0].data<float>(),
                 scratch.rest());
  }

  kernel::RowScaledProduct product_;
};

std::unique_ptr<PreparedOp> PrepareRowLayer(const Node& node, const std::vector<Tensor>& in) {
  const LayerPorts ports(node);
  DTypes types;
  for (int input = 0; input < static_cast<int>(in.size()); ++input) {
    const bool is_data =
        input == 0 || input == ports.data_range() || input == ports.data_range() + 1;
    if (!is_data && !in[input].has_data()) return nullptr;
    types.push_back(input == 0 ? DType::kUint8 : in[input].dtype());
  }
  // The parameters are read here, before any data has led to their being checked.
  RequireLayerTypes(node, types);
  std::vector<std::optional<Shape>> shapes;
  shapes.reserve(in.size());
  for (const Tensor& input : in) shapes.emplace_back(input.shape());
  InputShapes given(node, shapes);
  ExpectParameterRanges(node, given);
  return std::make_unique<PreparedRowLayer>(OpCall{node, in, {}});
}

}  // namespace

std::function<void(Op&)> RowLayer(const std::string& float_op) {
  return [=](Op& op) {
    const Op& base = Op::Extend(float_op).family(QuantizedByRowsAs(op.name));
    DescribeIntegerLayer(op, base);
    op.set_attr<FInferShape>(RowLayerShapes)
        .set_attr<FInferType>([](const Node& node, const DTypes& in) {
          RequireLayerTypes(node, in);
          return DTypes{DType::kFloat32};
        })
        .set_attr<FQuantized>(QuantizedFrom::kCodes)
        .set_attr<FPrepare>(PrepareRowLayer)
        .set_attr<FQuantizedInput>([](const Node& node, int input) {
          QuantizedInput form;
          if (input == 0)
            form.by_rows = Attrs{{"axis", WeightInfoOf(node).result_rank ? "1" : "-1"}};
          return form;
        });
  };
}

}  // namespace requant
