// The softmax operators, float and quantized.

#include "kernel/softmax.h"

#include "operator/quantization/output_param.h"

namespace requant {
namespace {

using kernel::Lines;

struct SoftmaxParam : dmlc::Parameter<SoftmaxParam> {
  int axis;
  std::optional<float> temperature;
  std::optional<bool> use_length;

  DMLC_DECLARE_PARAMETER(SoftmaxParam) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis that sums to 1.");
    DMLC_DECLARE_FIELD(temperature)
        .set_default({})
        .describe("Divides the input. It must be positive.");
    DMLC_DECLARE_FIELD(use_length).set_default({}).describe("Must be false.");
  }
};
REQUANT_REGISTER_PARAMETER(SoftmaxParam);

struct SoftmaxOutputParam : dmlc::Parameter<SoftmaxOutputParam> {
  bool multi_output;
  bool preserve_shape;

  DMLC_DECLARE_PARAMETER(SoftmaxOutputParam) {
    DMLC_DECLARE_FIELD(multi_output).set_default(false).describe("Along axis 1.");
    DMLC_DECLARE_FIELD(preserve_shape).set_default(false).describe("Along the last axis.");
  }
};
REQUANT_REGISTER_PARAMETER(SoftmaxOutputParam);

struct SoftmaxActivationParam : dmlc::Parameter<SoftmaxActivationParam> {
  enum Mode { kInstance, kChannel };
  int mode;

  DMLC_DECLARE_PARAMETER(SoftmaxActivationParam) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("instance", kInstance)
        .add_enum("channel", kChannel)
        .set_default(kInstance)
        .describe("Along the last axis (instance), or along axis 1.");
  }
};
REQUANT_REGISTER_PARAMETER(SoftmaxActivationParam);

void RunSoftmax(const OpCall& call, const Lines& lines) {
  kernel::Softmax(lines, 1, call.in[0].data<float>(), call.out[0].data<float>());
}

Lines Along(const OpCall& call, int axis) {
  return Lines::Along(call.in[0], ResolveAxis(axis, call.in[0].shape()));
}

template <auto kKernel>
void Softmax(const OpCall& call) {
  const auto& param = call.node.param<SoftmaxParam>();
  kKernel(Along(call, param.axis), param.temperature.value_or(1), call.in[0].data<float>(),
          call.out[0].data<float>());
}

void SoftmaxOutput(const OpCall& call) {
  const auto& param = call.node.param<SoftmaxOutputParam>();
  const Shape& shape = call.in[0].shape();
  if (param.multi_output || param.preserve_shape) {
    RunSoftmax(call, Along(call, param.multi_output ? 1 : -1));
  } else {
    // A sample's elements lie together in either layout.
    RunSoftmax(call, Lines::Across(shape, ResolveAxis(0, shape) + 1, shape.rank()));
  }
}

void SoftmaxActivation(const OpCall& call) {
  const bool by_channel =
      call.node.param<SoftmaxActivationParam>().mode == SoftmaxActivationParam::kChannel;
  RunSoftmax(call, Along(call, by_channel ? 1 : -1));
}

Shape CheckedShape(const Node& node, const Shape& data) {
  if (const auto* param = node.find_param<SoftmaxParam>()) {
    if (param->use_length.value_or(false)) Fail("use_length is not supported");
    kernel::CheckTemperature(param->temperature.value_or(1));
    ResolveAxis(param->axis, data);
  }
  return data;
}

bool WriteShareRange(const OpCall& call) {
  Quantized::Out(call).SetRange(CalibratedRange(call.node).value_or(Range{0, 1}));
  return true;
}

DTypes QuantizedTypes(const Node& node, const DTypes& in) {
  RequireQuantized(node, in, 0, 1, kCodeTypes);
  return WithRange(OutputAttrsOf(node).TypeOr(DType::kUint8));
}

void QuantizedSoftmax(const OpCall& call) {
  const auto& param = call.node.param<SoftmaxParam>();
  const Encoding in = Quantized::In(call, 0, 1).encoding();
  WriteShareRange(call);
  kernel::QuantizedSoftmax(ResolveAxis(param.axis, call.in[0].shape()),
                           param.temperature.value_or(1), call.in[0], in, call.out[0],
                           Quantized::Out(call).encoding());
}

void SumsToOne(Op& op) {
  op.set_attr<FInferShape>(
        [](const Node& node, InputShapes& in) { return Shapes{CheckedShape(node, in[0])}; })
      .set_attr<FInferType>(FloatTypes)
      .set_attr<FFollowsLayout>(true)
      .set_attr<FInPlace>(FirstInput)
      .set_attr<FReadsLogits>(true);
}

}  // namespace

REQUANT_REGISTER_OP(softmax)
    .describe("e^x over the sum of e^x along an axis.")
    .params<SoftmaxParam>()
    .ignore_attrs({"dtype"})
    .family(SumsToOne)
    .set_attr<FCompute>(Softmax<kernel::Softmax>)
    .family(QuantizedAs("_requant_quantized_softmax"));

// Quantizing leaves the range at [0, 1]: a class that calibration never saw can still be certain.
REQUANT_REGISTER_OP(_requant_quantized_softmax)
    .describe("Softmax of codes. The result's range is the calibrated one, or else [0, 1].")
    .params<SoftmaxParam, OutputParam>()
    .ignore_attrs({"dtype"})
    .family(OneQuantizedInput)
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      ExpectOneRange(in, 1);
      return WithRange(CheckedShape(node, in[0]));
    })
    .set_attr<FInferType>(QuantizedTypes)
    .set_attr<FInferRange>(WriteShareRange)
    .set_attr<FCompute>(QuantizedSoftmax)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FInPlace>(FirstInput);

REQUANT_REGISTER_OP(log_softmax)
    .describe("The logarithm of softmax.")
    .params_of(Op::Register("softmax"))
    .family(SumsToOne)
    .set_attr<FCompute>(Softmax<kernel::LogSoftmax>);

REQUANT_REGISTER_OP(SoftmaxOutput)
    .describe("The softmax of a classifier's loss layer: by default over all axes after the first.")
    .alias({"Softmax"})
    .training_inputs({"label"})
    .params<SoftmaxOutputParam>()
    .ignore_attrs({"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad",
                   "smooth_alpha"})
    .family(SumsToOne)
    .set_attr<FCompute>(SoftmaxOutput);

REQUANT_REGISTER_OP(SoftmaxActivation)
    .describe("Softmax along the last axis, or along the channels.")
    .params<SoftmaxActivationParam>()
    .family(SumsToOne)
    .set_attr<FCompute>(SoftmaxActivation);

}  // namespace requant
