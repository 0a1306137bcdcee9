// BatchNorm at inference, float and quantized.

#include "operator/nn/batch_norm.h"

#include "kernel/elementwise/elementwise.h"
#include "operator/float64.h"
#include "operator/quantization/by_channel.h"

namespace requant {
namespace {

enum Input { kData, kGamma, kBeta, kMean, kVariance, kRange };

struct BatchNormParam : dmlc::Parameter<BatchNormParam> {
  double eps;
  bool fix_gamma;
  int axis;

  DMLC_DECLARE_PARAMETER(BatchNormParam) {
    DMLC_DECLARE_FIELD(eps).set_default(1e-3).describe("Added to the variance.");
    DMLC_DECLARE_FIELD(fix_gamma).set_default(true).describe(
        "Takes gamma as 1, whatever is stored.");
    DMLC_DECLARE_FIELD(axis).set_default(1).describe("The axis of the channels.");
  }
};
REQUANT_REGISTER_PARAMETER(BatchNormParam);

Shape ParameterShape(const Node& node, const Shape& data) {
  return ChannelShape(data, ResolveAxis(BatchNormAxis(node), data));
}

Shapes BatchNormShapes(const Node& node, InputShapes& in) {
  const int64_t channels = ParameterShape(node, in.symbolic(kData))[0];
  for (int input = kGamma; input <= kVariance; ++input) in.Expect(input, {channels});
  return {in.symbolic(kData)};
}

struct Affine {
  Affine(const OpCall& call, ScratchPieces& scratch)
      : scale(scratch.TakeTensor<float>(ParameterShape(call.node, call.in[kData].shape()))),
        shift(scratch.TakeTensor<float>(scale.shape())) {
    BatchNormAsAffine(call.node, call.in, scale.data<float>(), shift.data<float>());
  }
  static size_t Bytes(const OpCall& call) {
    return 2 * ScratchPieces::BytesFor<float>(call.in[kBeta].size());
  }

  Tensor scale;
  Tensor shift;
};

/// Subtracts the mean first, which keeps the digits of data that lies far from zero.
void BatchNormInFloat64(const OpCall& call) {
  const auto& param = call.node.param<BatchNormParam>();
  const Shape shape = ParameterShape(call.node, call.in[kData].shape());
  const Tensor gains(DType::kFloat64, shape);
  for (int64_t c = 0; c < gains.size(); ++c) {
    gains.data<double>()[c] = (param.fix_gamma ? 1 : call.in[kGamma].data<double>()[c]) /
                              std::sqrt(call.in[kVariance].data<double>()[c] + param.eps);
  }
  const Tensor& out = call.out[0];
  kernel::Binary("sub").Apply(call.in[kData], call.in[kMean].Reshaped(shape), out);
  kernel::Binary("mul").Apply(out, gains, out);
  kernel::Binary("add").Apply(out, call.in[kBeta].Reshaped(shape), out);
}

void BatchNorm(const OpCall& call) {
  if (IsInFloat64(call)) return BatchNormInFloat64(call);
  ScratchPieces scratch(call.scratch);
  const Affine affine(call, scratch);
  kernel::ScaleAndShift(call.in[kData], affine.scale, affine.shift, call.out[0]);
}

/// Works its scales and shifts out once.
class PreparedBatchNorm final : public PreparedOp {
 public:
  PreparedBatchNorm(const Node& node, const std::vector<Tensor>& in)
      : scale_(DType::kFloat32, in[kBeta].shape()), shift_(DType::kFloat32, in[kBeta].shape()) {
    BatchNormAsAffine(node, in, scale_.data<float>(), shift_.data<float>());
  }

  bool Absorbs(int /*input*/) const override { return false; }

  Step Bind(const OpCall& call) const override {
    const Shape shape = ParameterShape(call.node, call.in[kData].shape());
    return {[scale = scale_.Reshaped(shape), shift = shift_.Reshaped(shape)](const OpCall& now) {
              kernel::ScaleAndShift(now.in[kData], scale, shift, now.out[0]);
            },
            0, "", 0};
  }

 private:
  Tensor scale_;
  Tensor shift_;
};

std::unique_ptr<PreparedOp> PrepareBatchNorm(const Node& node, const std::vector<Tensor>& in) {
  // Parameters that do not fit are left for inference to report.
  const bool fit = std::all_of(in.begin() + kGamma, in.end(), [&](const Tensor& parameter) {
    return parameter.has_data() && parameter.dtype() == DType::kFloat32 &&
           parameter.shape() == in[kBeta].shape();
  });
  return fit ? std::make_unique<PreparedBatchNorm>(node, in) : nullptr;
}

void QuantizedBatchNorm(const OpCall& call) {
  const Quantized in = Quantized::In(call, kData, kRange);
  ScratchPieces scratch(call.scratch);
  const Affine affine(call, scratch);
  WriteCalibratedOrMeasured(call, scratch, [&](const Tensor& out, const Encoding& encoding) {
    ScratchPieces room = scratch;
    kernel::Term codes = in.InStepsOf(encoding.scale, room);
    codes.factors = Times(codes.factors, affine.scale, room);
    float steps_per_unit = 1 / encoding.scale;
    const Tensor shift = Times(kernel::OneFactor(steps_per_unit), affine.shift, room);
    kernel::Combine(kernel::Formula::kShift, codes, {{}, 0, shift}, out, encoding);
  });
}

}  // namespace

int BatchNormAxis(const Node& node) { return node.param<BatchNormParam>().axis; }

void BatchNormAsAffine(const Node& node, const std::vector<Tensor>& in, float* scale,
                       float* shift) {
  const auto& param = node.param<BatchNormParam>();
  const float* gamma = in[kGamma].data<float>();
  const float* beta = in[kBeta].data<float>();
  const float* mean = in[kMean].data<float>();
  const float* variance = in[kVariance].data<float>();
  const int64_t channels = in[kBeta].size();
  for (int64_t c = 0; c < channels; ++c) {
    const double gain = (param.fix_gamma ? 1 : gamma[c]) / std::sqrt(variance[c] + param.eps);
    scale[c] = static_cast<float>(gain);
    shift[c] = static_cast<float>(beta[c] - mean[c] * gain);
  }
}

std::optional<ChannelAffine> ConstantAffineOf(const Graph& graph, const Node& node) {
  if (!node.Is("BatchNorm") || node.num_outputs != 1) return std::nullopt;
  std::vector<Tensor> values(1);
  for (size_t input = 1; input < node.inputs.size(); ++input) {
    const Tensor& value = graph.producer(node.inputs[input]).value;
    if (!value.has_data() || value.dtype() != DType::kFloat32 ||
        (input > 1 && value.size() != values[1].size()))
      return std::nullopt;
    values.push_back(value);
  }
  ChannelAffine affine{std::vector<float>(values[1].size()), std::vector<float>(values[1].size())};
  BatchNormAsAffine(node, values, affine.scale.data(), affine.shift.data());
  return affine;
}

Edge AddAffine(GraphBuilder& builder, const std::string& name, Edge data, int axis,
               const std::vector<float>& scale, const std::vector<float>& shift) {
  const auto parameter = [&](const char* what, const std::vector<float>& values) {
    return builder.Parameter(name + what, Tensor({static_cast<int64_t>(values.size())}, values));
  };
  // Other runtimes want an epsilon above 0. This one is exact.
  return builder.Call("BatchNorm", name,
                      {data, parameter("_gamma", scale), parameter("_beta", shift),
                       parameter("_mean", std::vector<float>(scale.size())),
                       parameter("_var", std::vector<float>(scale.size(), 0.5F))},
                      {{"axis", FieldText(axis)}, {"eps", "0.5"}, {"fix_gamma", "False"}});
}

REQUANT_REGISTER_OP(BatchNorm)
    .describe("Normalizes each channel by its moving mean and variance.")
    .alias({"BatchNorm_v1", "CuDNNBatchNorm", "_contrib_SyncBatchNorm"})
    .inputs({"data", "gamma", "beta", "moving_mean", "moving_var"})
    .params<BatchNormParam>()
    .ignore_attrs({"momentum", "use_global_stats", "output_mean_var", "cudnn_off", "ndev", "key"})
    .set_attr<FInferShape>(BatchNormShapes)
    .set_attr<FInferType>(AnyFloatTypes)
    .set_attr<FResourceRequest>(Affine::Bytes)
    .set_attr<FCompute>(BatchNorm)
    .set_attr<FPrepare>(PrepareBatchNorm)

    .set_attr<FFollowsLayout>(true)
    .set_attr<FInPlace>(FirstInput)
    .family(QuantizedAs("_contrib_quantized_batch_norm"));

REQUANT_REGISTER_OP(_contrib_quantized_batch_norm)
    .describe("BatchNorm of 8-bit or int32 codes with float parameters, rounded to 8 bits.")
    .inputs({"data", "gamma", "beta", "moving_mean", "moving_var", "min_data", "max_data"})
    .params_of(Op::Extend("BatchNorm"))
    .family(ScalesByChannel)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      ExpectRanges(in, kRange, in.symbolic(kData));
      return WithRange(BatchNormShapes(node, in)[0]);
    })
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return 2 * Affine::Bytes(call) +
             ByChannelBytes(call, ParameterShape(call.node, call.in[kData].shape()));
    })
    .set_attr<FCompute>(QuantizedBatchNorm);

// MXNet's float operator has these two attributes as well, and never reads them.
REQUANT_EXTEND_OP(BatchNorm).ignore_attrs({"min_calib_range", "max_calib_range"});

REQUANT_REGISTER_OP(_contrib_BatchNormWithReLU)
    .describe("BatchNorm, and then a ReLU.")
    .inputs({"data", "gamma", "beta", "moving_mean", "moving_var"})
    .params_of(Op::Extend("BatchNorm"))
    .set_attr<FInferShape>(BatchNormShapes)
    .set_attr<FInferType>(AnyFloatTypes)
    .family(ShorthandFor([](GraphBuilder& graph, const Node& node,
                            const std::vector<Edge>& inputs) {
      const Edge normalized = graph.Call("BatchNorm", node.name + "_norm", inputs, node.attrs);
      return graph.Call("Activation", node.name, {normalized}, {{"act_type", "relu"}});
    }));

}  // namespace requant
