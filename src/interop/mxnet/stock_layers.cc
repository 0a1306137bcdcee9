#include "interop/mxnet/stock_layers.h"

#include "interop/mxnet/stock_kernels.h"
#include "operator/nn/layer.h"

namespace requant::mxnet {
namespace {

Bounds BoundsOf(const Node& layer) {
  const auto* fused = layer.find_param<FusedParam>();
  return fused != nullptr ? fused->bounds() : Bounds{-INFINITY, INFINITY};
}

Edge AddVariable(Symbol& body, const std::string& name) {
  return body.Add({SymbolNode::kVariable, name, {}, {}});
}

/// A subgraph of the float layer that a quantized one stands for.
Symbol BodyOf(const Node& layer, const std::string& op, bool has_bias) {
  SymbolNode call{op, layer.name, layer.attrs, {}};
  for (const char* key : {"with_sum", "clamp_min", "clamp_max", "out_type", "min_calib_range",
                          "max_calib_range", "enable_float_output"}) {
    call.attrs.erase(key);
  }
  call.attrs["no_bias"] = FieldText(!has_bias);
  Symbol body;
  for (const std::string& name : NumberedNames("input", has_bias ? 3 : 2)) {
    call.inputs.push_back(AddVariable(body, name));
  }
  body.heads = {body.Add(std::move(call))};
  return body;
}

/// MXNet multiplies a channel by 127.5 over its largest size. That puts a negative peak on the tie
/// between -127 and -128, unless the float product falls short, as it does a few ulps further on.
float ShortOfTie(float peak) {
  constexpr int kMostUlps = 256;
  for (int ulps = 0; ulps < kMostUlps && peak * (kInt8Steps / peak) >= kInt8Steps; ++ulps) {
    peak = std::nextafter(peak, INFINITY);
  }
  return peak;
}

/// Float weights from which MXNet's convolution gets back these codes and their steps.
Tensor WeightsThatRoundTo(const Quantized& weight) {
  Tensor real = RealValues(weight);
  const int64_t rows = real.shape()[0];
  const int64_t cols = real.size() / rows;
  for (int64_t row = 0; row < rows; ++row) {
    const int8_t* codes = weight.data.data<int8_t>() + row * cols;
    const int8_t* peak = std::max_element(
        codes, codes + cols, [](int8_t a, int8_t b) { return std::abs(a) < std::abs(b); });
    const int top = std::abs(*peak);
    if (top != INT8_MAX && top != kHalvedTop) continue;
    const float step = weight.encoding(row).scale;
    const float size = ShortOfTie(step * (top == kHalvedTop ? kInt8Steps / 2 : kInt8Steps));
    float* values = real.data<float>() + row * cols;
    std::transform(values, values + cols, values,
                   [&](float value) { return std::clamp(value, -size, size); });
    values[peak - codes] = std::copysign(size, values[peak - codes]);
  }
  return real;
}

/// An uncalibrated convolution gives sums, whose range MXNet states in our steps and not its own.
Value FromSums(StockBuilder& file, Value sums, DType data) {
  sums.codes = AddRequantize(file, sums.name, file.Codes(sums), {});
  const float factor = data == DType::kInt8 ? INT8_MAX / kInt8Steps : UINT8_MAX / kUint8Steps;
  return {sums.name, file.Correct(file.Real(sums), sums.name, factor)};
}

}  // namespace

Value AddConvolution(StockBuilder& file, LayerCall layer, std::optional<float> slope) {
  const std::string& name = layer.node.name;
  Value& out = layer.out;
  Symbol body = BodyOf(layer.node, "Convolution", layer.bias.has_value());
  Edge& last = body.heads[0];
  std::vector<Operand> operands{file.Codes(layer.data),
                                file.Parameter(name + "_weight", WeightsThatRoundTo(layer.weight))};
  if (layer.bias) operands.emplace_back(file.Parameter(name + "_bias", *layer.bias));
  SymbolNode call{"_sg_mkldnn_conv", "quantized_" + name, {}, {}};

  if (slope) out.type = DType::kInt8;
  float coarser = 1;
  if (Value* residual = layer.residual) {
    // MXNet computes in the type of the residual, and then takes the bytes as the result's type.
    QuantizedEdge codes = file.Codes(*residual);
    if (residual->type == DType::kInt8 && out.type == DType::kUint8) {
      coarser = float{UINT8_MAX} / INT8_MAX;
    } else if (residual->type != out.type) {
      Value copy{residual->name + "_signed", file.Real(*residual), {}, out.type, residual->range};
      codes = file.Codes(copy);
    }
    operands.emplace_back(codes);
    call.attrs["with_sum"] = "True";
    last = body.Add({"elemwise_add", name + "_sum", {}, {last, AddVariable(body, "residual")}});
  }
  // The type follows from the activation. Its ReLU does what our uint8 does by saturating.
  if (slope || out.type == DType::kUint8) {
    call.attrs[layer.residual != nullptr ? "with_postsum_act" : "with_act"] = "True";
    last = body.Add(slope ? LeakyRelu(name + "_leaky", last, *slope) : Relu(name + "_relu", last));
  }
  call.inputs = InputsFor(operands);
  call.attrs.merge(RangeAttrs(out, coarser));
  out.codes = QuantizedEdge::ResultAt(file.Fused(std::move(call), std::move(body)));
  return out.range ? file.Clamped(out, BoundsOf(layer.node)) : FromSums(file, out, layer.data.type);
}

// Only with one range for all weights does MXNet take their codes from the file, and it needs
// pair-bounded ones to be exact on AVX2. So each channel's step and bias follow in float.
Value AddFullyConnected(StockBuilder& file, LayerCall layer) {
  const std::string& name = layer.node.name;
  const auto end = [&](const char* suffix, float value) {
    return file.Parameter(name + suffix, Tensor({1}, std::vector{value}));
  };
  const auto apply = [&](const char* op, const char* suffix, Edge left, Edge right) {
    return file.Add({op, name + suffix, {}, {left, right}});
  };
  QuantizedEdge data = file.Codes(layer.data);
  Edge gain = file.Parameter(name + "_gain", layer.weight.max.Reshaped({layer.weight.max.size()}));
  gain = file.Correct(gain, name + "_gain", kInt8Steps / INT8_MAX);
  // MXNet would keep the range of the first batch, so one that varies also follows in float.
  if (!layer.data.range) {
    gain = apply("broadcast_mul", "_gain_now", gain, data.max);
    data = {data.data, end("_data_min", layer.data.type == DType::kInt8 ? -1 : 0),
            end("_data_max", 1)};
  }
  const QuantizedEdge weight{file.Parameter(name + "_weight_codes", layer.weight.data),
                             end("_weight_min", -1), end("_weight_max", 1)};
  Edge real = file.Fused({"_sg_mkldnn_fully_connected",
                          "quantized_" + name,
                          {{"enable_float_output", "True"}},
                          InputsFor({data, weight})},
                         BodyOf(layer.node, "FullyConnected", false));
  real = apply("broadcast_mul", "_scaled", real, gain);
  if (layer.bias) {
    real = apply("broadcast_add", "_shifted", real, file.Parameter(name + "_bias", *layer.bias));
  }
  if (layer.residual != nullptr)
    real = apply("elemwise_add", "_sum", real, file.Real(*layer.residual));
  layer.out.real = real;
  return file.Clamped(layer.out, BoundsOf(layer.node));
}

}  // namespace requant::mxnet
