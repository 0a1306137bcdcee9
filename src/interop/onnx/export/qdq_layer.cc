#include "interop/onnx/export/qdq_layer.h"

#include "graph/forward.h"
#include "operator/nn/weight_matrix.h"
#include "operator/quantization/layer_inputs.h"
#include "operator/quantization/linear.h"

namespace requant::onnx {
namespace {

/// Codes, minimum and maximum.
using Constants = std::array<Tensor, 3>;

std::optional<Constants> ConstantsOf(const Rewriter& rewriter, const QuantizedEdge& codes) {
  const Constants parts{rewriter.producer(codes.data).value, rewriter.producer(codes.min).value,
                        rewriter.producer(codes.max).value};
  const auto has_data = [](const Tensor& part) { return part.has_data(); };
  return std::all_of(parts.begin(), parts.end(), has_data) ? std::optional(parts) : std::nullopt;
}

Quantized AsQuantized(const Constants& parts) { return {parts[0], parts[1], parts[2]}; }

Edge DequantizeConstants(Rewriter& rewriter, const std::string& name, const Constants& parts) {
  return AddDequantize(rewriter, name,
                       AddQuantizedParameter(rewriter, name, parts[0], parts[1], parts[2]));
}

Edge AddWeight(Rewriter& rewriter, const Node& quantized_op, Constants weight, bool transposes) {
  const std::string name = quantized_op.name + "_weight";
  const WeightInfo info = WeightInfoOf(quantized_op);
  const Shape shape = weight[0].shape();
  const bool by_channel = weight[1].size() > 1;
  // In a transposed weight with groups, the output channels are spread over two axes.
  const bool is_split = by_channel && info.transposed && info.groups > 1;
  const Shape range = is_split     ? Shape{info.groups, 1, shape[1], 1}
                      : by_channel ? WeightMatrix(shape, info).RangeShape()
                                   : Shape{1};
  for (const int end : {1, 2}) weight[end] = weight[end].Reshaped(range);
  if (is_split) {
    weight[0] = weight[0].Reshaped(
        {info.groups, shape[0] / info.groups, shape[1], shape.size(2, shape.rank())});
    return rewriter.Call("Reshape", name + "_joined", {DequantizeConstants(rewriter, name, weight)},
                         {{"shape", FieldText(shape)}});
  }
  if (transposes) {
    for (Tensor& part : weight) part = Evaluate(Node::Call("transpose", name, {}), {part})[0];
  }
  return DequantizeConstants(rewriter, name, weight);
}

/// An integer kernel adds the bias to its sums, and so needs it in their steps.
std::optional<Constants> InStepsOfSums(const std::vector<float>& bias, const Encoding& data,
                                       const Quantized& weight) {
  const auto count = static_cast<int64_t>(bias.size());
  const Shape ranges{weight.min.size()};
  Constants steps{Tensor(DType::kInt32, {count}), Tensor(DType::kFloat32, ranges),
                  Tensor(DType::kFloat32, ranges)};
  for (int64_t channel = 0; channel < count; ++channel) {
    const double scale = double{data.scale} * ChannelEncoding(weight, channel).scale;
    const double code = std::nearbyint(bias[channel] / scale);
    const Range range = SymmetricRange(scale, DType::kInt32);
    if (!(std::abs(code) < kBiasLimit) || !std::isfinite(range.max)) return std::nullopt;
    steps[0].data<int32_t>()[channel] = static_cast<int32_t>(code);
    AsQuantized(steps).SetRange(range, channel % ranges[0]);
  }
  return steps;
}

Edge AddBias(Rewriter& rewriter, const Node& quantized_op, const Constants& bias,
             const Constants& weight, const std::optional<Encoding>& data) {
  const std::string name = quantized_op.name + "_bias";
  const Tensor real =
      Evaluate(Node::Call("_contrib_dequantize", name, {}), {bias.begin(), bias.end()})[0];
  const auto steps =
      data ? InStepsOfSums(real.ToVector<float>(), *data, AsQuantized(weight)) : std::nullopt;
  return steps ? DequantizeConstants(rewriter, name, *steps) : rewriter.Parameter(name, real);
}

}  // namespace

QuantizedEdge Quantize(Rewriter& rewriter, const std::string& stem, Edge real, DType dtype,
                       const std::optional<RangeEdges>& range) {
  const std::string name = stem + "_quantize";
  const Attrs attrs{{"out_type", ToString(dtype)}};
  if (!range) return AddQuantize(rewriter, stem, real, attrs);
  const Edge min = range->min;
  const Edge max = range->max;
  if (Is8Bit(dtype))
    return {rewriter.Call("_contrib_quantize", name, {real, min, max}, attrs), min, max};
  const Constants ends{Tensor::View(nullptr, dtype, {}), rewriter.producer(min).value,
                       rewriter.producer(max).value};
  std::vector<float> scales(ends[1].size());
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = AsQuantized(ends).encoding(static_cast<int64_t>(i)).scale;
  const Edge scale = rewriter.Parameter(name + "_scale", Tensor(ends[1].shape(), scales));
  const Edge steps = rewriter.Call("broadcast_div", name + "_steps", {real, scale});
  const Edge one = rewriter.Parameter(name + "_one", Tensor({}, std::vector{1.0F}));
  const Edge zero = rewriter.Parameter(name + "_zero", Tensor({}, std::vector{0}));
  return {rewriter.Call("_requant_quantize_linear", name, {steps, one, zero}), min, max};
}

std::optional<Encoding> KnownEncoding(const Rewriter& rewriter, const QuantizedEdge& codes,
                                      DType dtype) {
  const Tensor& min = rewriter.producer(codes.min).value;
  const Tensor& max = rewriter.producer(codes.max).value;
  if (!min.has_data() || !max.has_data() || min.size() != 1) return std::nullopt;
  return EncodingOf({*min.data<float>(), *max.data<float>()}, dtype);
}

std::optional<QuantizedEdge> AsUnsigned(Rewriter& rewriter, const std::string& stem,
                                        const QuantizedEdge& table) {
  const std::optional<Constants> given = ConstantsOf(rewriter, table);
  if (!given || (*given)[0].dtype() != DType::kInt8) return std::nullopt;
  constexpr int kMiddle = 128;
  const Tensor& codes = (*given)[0];
  const Tensor shifted(DType::kUint8, codes.shape());
  std::transform(codes.data<int8_t>(), codes.data<int8_t>() + codes.size(), shifted.data<uint8_t>(),
                 [](int8_t code) { return static_cast<uint8_t>(code + kMiddle); });
  const Range range = RangeOfLinear(AsQuantized(*given).encoding().scale, kMiddle, DType::kUint8);
  return QuantizedEdge{rewriter.Parameter(stem + "_weight", shifted),
                       rewriter.Parameter(stem + "_min", Tensor({1}, std::vector{range.min})),
                       rewriter.Parameter(stem + "_max", Tensor({1}, std::vector{range.max}))};
}

Edge AddLayer(Rewriter& rewriter, const Node& quantized_op, Node layer, DType dtype,
              const std::optional<Shape>& shape) {
  const auto operand = [&](int index) {
    return Mapped(rewriter, QuantizedOperand(quantized_op, index));
  };
  const QuantizedEdge data = operand(0);
  const QuantizedEdge weight_edges = operand(1);
  const std::optional<Constants> weight = ConstantsOf(rewriter, weight_edges);
  const std::optional<Encoding> encoding = KnownEncoding(rewriter, data, dtype);
  const WeightInfo info = WeightInfoOf(quantized_op);
  const bool is_matrix = shape && shape->rank() == 2;
  // Gemm takes only matrices, and MatMul no transposed weight.
  const bool is_matmul = weight && !info.result_rank && !is_matrix;
  if (info.result_rank == 2 && !is_matrix && encoding) {
    const Edge flat = rewriter.Call("Flatten", quantized_op.name + "_flatten", layer.inputs);
    const RangeEdges range{data.min, data.max};
    layer.inputs[0] =
        AddDequantize(rewriter, quantized_op.name + "_flatten",
                      Quantize(rewriter, quantized_op.name + "_flatten", flat, dtype, range));
  }
  layer.inputs.push_back(weight ? AddWeight(rewriter, quantized_op, *weight, is_matmul)
                                : AddDequantize(rewriter, quantized_op.name, weight_edges));
  if (info.has_bias) {
    const QuantizedEdge bias_edges = operand(2);
    const std::optional<Constants> bias = ConstantsOf(rewriter, bias_edges);
    layer.inputs.push_back(bias && weight ? AddBias(rewriter, quantized_op, *bias, *weight,
                                                    is_matmul ? std::nullopt : encoding)
                                          : AddDequantize(rewriter, quantized_op.name, bias_edges));
  }
  if (!is_matmul) return rewriter.Add(layer);
  const Edge product =
      rewriter.Call("_requant_matmul", quantized_op.name, {layer.inputs[0], layer.inputs[1]});
  if (!info.has_bias) return product;
  return rewriter.Call("broadcast_add", quantized_op.name + "_add", {product, layer.inputs[2]});
}

}  // namespace requant::onnx
