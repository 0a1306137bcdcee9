// The forward of the quantized layers that scale their own sums, and give floats: those whose data
// has a range for each row or pixel, and those whose data is int16.

#include "kernel/elementwise/rows.h"
#include "kernel/matmul/weight_product.h"
#include "operator/nn/layer.h"
#include "operator/quantization/layer_inputs.h"
#include "operator/quantization/layer_tail.h"
#include "operator/quantization/quantized_layer.h"

namespace requant {
namespace {

enum class LayerInput { kRows, kInt16 };

/// Whether each output pixel reads just the input pixel at its place.
bool IsPointwise(const Node& node) {
  if (!LayerOf(node).channels_last) return true;
  const auto is_set = [&](const char* key, const char* digits) {
    const auto value = node.attrs.find(key);
    return value != node.attrs.end() && value->second.find_first_of(digits) != std::string::npos;
  };
  const kernel::Window window = LayerOf(node).window(node, std::nullopt);
  return window.taps() == 1 && window.x.stride * window.y.stride * window.z.stride == 1 &&
         !is_set("pad", "123456789") && !is_set("pad_end", "123456789");
}

Shapes ScaledLayerShapes(LayerInput input, const Node& node, InputShapes& in) {
  const Shape result = LayerShape(node, in);
  const int range = LayerPorts(node).data_range();
  if (input == LayerInput::kInt16) {
    ExpectOneRange(in, range);
  } else {
    if (!IsPointwise(node)) Fail("ranges by pixel need a kernel and a stride of 1, and no padding");
    Shape rows = in.symbolic(0);
    if (LayerOf(node).channels_last) {
      rows[1] = 1;
    } else {
      std::fill(rows.begin() + result.rank() - 1, rows.end(), 1);
    }
    in.Expect(range, rows);
    in.Expect(range + 1, rows);
  }
  ExpectParameterRanges(node, in);
  return ShapesAfterTail(node, result);
}

kernel::ScaledProduct ProductOf(LayerInput input, const OpCall& call) {
  kernel::Filter filter = FilterOf(call.node, call.in[1]);
  const Quantized weight = Quantized::In(call, 1, LayerPorts(call.node).weight_range());
  std::vector<float> scales;
  std::vector<float> bias;
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    scales.push_back(StepOf(ChannelEncoding(weight, channel)));
    bias.push_back(static_cast<float>(RealBias(call, channel)));
  }
  return {std::move(filter), std::move(scales), std::move(bias), input == LayerInput::kInt16,
          LayerOf(call.node).window(call.node, std::nullopt)};
}

class PreparedScaledLayer final : public PreparedOp {
 public:
  PreparedScaledLayer(LayerInput input, const OpCall& call)
      : input_(input), product_(ProductOf(input, call)), tail_(call.node) {}

  bool Absorbs(int input) const override { return input == 1; }

  Step Bind(const OpCall& call) const override {
    const kernel::Window window = LayerOf(call.node).window(call.node, call.in[0].shape());
    const int64_t ranges = call.in[LayerPorts(call.node).data_range()].size();
    return {[this, window](const OpCall& now) { Run(now, window); },
            ScratchPieces::BytesFor<Encoding>(ranges) + product_.ScratchBytes(window),
            product_.name(window) + (input_ == LayerInput::kRows ? " by rows" : " of int16"),
            MultiplyAdds(call, window)};
  }

 private:
  void Run(const OpCall& call, const kernel::Window& window) const {
    const Quantized data = Quantized::In(call, 0, LayerPorts(call.node).data_range());
    ScratchPieces scratch(call.scratch);
    auto* encodings = scratch.Take<Encoding>(data.min.size());
    ParallelFor(data.min.size(), GrainFor(32), [&](int64_t begin, int64_t end, int) {
      kernel::EncodeRanges(data.min.data<float>() + begin, data.max.data<float>() + begin,
                           end - begin, data.data.dtype(), encodings + begin);
    });
    kernel::Epilogue epilogue;
    tail_.Attach(call, product_.outputs(), epilogue);
    product_.Run(window, data.data.raw(), data.data.dtype(), encodings, epilogue, scratch.rest());
  }

  LayerInput input_;
  kernel::ScaledProduct product_;
  LayerTail tail_;
};

std::unique_ptr<PreparedOp> PrepareScaledLayer(LayerInput data, const Node& node,
                                               const std::vector<Tensor>& in) {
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
  return std::make_unique<PreparedScaledLayer>(data, OpCall{node, in, {}});
}

void DescribeScaledLayer(Op& op, const Op& float_op, LayerInput input) {
  DescribeIntegerLayer(op, float_op);
  const Names all{"output", "min_output", "max_output"};
  op.params<TailParam>()
      .outputs({"output"},
               [=](const Node& node) { return TailQuantizes(node) ? all : Names{"output"}; })
      .set_attr<FInferShape>(
          [=](const Node& node, InputShapes& in) { return ScaledLayerShapes(input, node, in); })
      .set_attr<FInferType>([=](const Node& node, const DTypes& in) {
        RequireLayerTypes(node, in,
                          input == LayerInput::kRows ? kByteTypes : DTypes{DType::kInt16});
        return TypesAfterTail(node);
      })
      .set_attr<FQuantized>(QuantizedFrom::kCodes)
      .set_attr<FFloatOp>(FloatOp(float_op.name))
      .set_attr<FInferRange>(WriteTailRange)
      .set_attr<FPrepare>([=](const Node& node, const std::vector<Tensor>& in) {
        return PrepareScaledLayer(input, node, in);
      });
}

}  // namespace

std::function<void(Op&)> RowLayer(const std::string& float_op) {
  return [=](Op& op) {
    const Op& base = Op::Extend(float_op).set_attr<FByRowsOp>([name = op.name](const Node& node) {
      return IsPointwise(node) ? std::optional(CallLike(node, name)) : std::nullopt;
    });
    DescribeScaledLayer(op, base, LayerInput::kRows);
    op.set_attr<FQuantizedInput>([](const Node& node, int input) {
      QuantizedInput form;
      if (input != 0) return form;
      form.by_rows = LayerOf(node).channels_last
                         ? Attrs{{"by_pixel", "True"}}
                         : Attrs{{"axis", WeightInfoOf(node).result_rank ? "1" : "-1"}};
      return form;
    });
  };
}

std::function<void(Op&)> Int16Layer(const std::string& float_op) {
  return [=](Op& op) { DescribeScaledLayer(op, Op::Extend(float_op), LayerInput::kInt16); };
}

std::optional<Node> Int16FormOf(const Node& node) {
  if (!IsPlainFloatLayer(node) || WeightInfoOf(node).transposed) return std::nullopt;
  return CallLike(
      node, LayerOf(node).channels_last ? "_requant_int16_conv" : "_requant_int16_fully_connected");
}

}  // namespace requant
