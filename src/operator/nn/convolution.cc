// Convolution and Deconvolution, float and quantized.

#include "operator/nn/layer.h"
#include "operator/nn/window_attrs.h"
#include "operator/quantization/quantized_layer.h"

namespace requant {
namespace {

/// The two operators differ in their defaults, and in two attributes.
template <bool kTransposed>
struct ConvolutionParam : dmlc::Parameter<ConvolutionParam<kTransposed>>, WindowAttrs {
  int num_filter;
  int num_group;
  bool no_bias;
  Shape adj;
  Shape target_shape;

  DMLC_DECLARE_PARAMETER(ConvolutionParam) {
    DMLC_DECLARE_FIELD(kernel).describe("The window's extents, on one to three axes.");
    DMLC_DECLARE_FIELD(stride).set_default({}).describe("Default: 1 on each axis.");
    DMLC_DECLARE_FIELD(dilate).set_default({}).describe("Default: 1 on each axis.");
    DMLC_DECLARE_FIELD(pad).set_default({}).describe("At both ends of each axis. Default: 0.");
    DMLC_DECLARE_FIELD(num_filter).set_lower_bound(1).describe("Output channels.");
    DMLC_DECLARE_FIELD(num_group).set_default(1).set_lower_bound(1).describe("Groups of channels.");
    DMLC_DECLARE_FIELD(no_bias).set_default(kTransposed).describe("Takes no bias.");
    DMLC_DECLARE_FIELD(layout).set_default("None").describe("Channels must be on axis 1.");
    REQUANT_DECLARE_UNEVEN_PADDING();
    if constexpr (kTransposed) {
      DMLC_DECLARE_FIELD(adj).set_default({}).describe("Extra outputs at the end of each axis.");
      DMLC_DECLARE_FIELD(target_shape)
          .set_default({})
          .describe("Output extents; replaces pad and adj.");
    }
  }
};

using PlainParam = ConvolutionParam<false>;
using TransposedParam = ConvolutionParam<true>;
template <>
REQUANT_REGISTER_PARAMETER(PlainParam);
template <>
REQUANT_REGISTER_PARAMETER(TransposedParam);

template <bool kTransposed>
WeightInfo ConvolutionWeights(const Node& node) {
  const auto& param = node.param<ConvolutionParam<kTransposed>>();
  return {!param.no_bias, param.num_group, kTransposed, param.kernel.rank() + 2};
}

void SetOutput(const PlainParam& param, int index, const Shape& data, kernel::WindowAxis& axis) {
  axis.out = Travel(axis, param.PadEnd(axis, index), data) / axis.stride + 1;
}

void SetOutput(const TransposedParam& param, int index, const Shape& data,
               kernel::WindowAxis& axis) {
  const auto element = [&](const char* name, const Shape& tuple) -> int64_t {
    if (tuple.rank() == 0) return 0;
    if (tuple.rank() != param.kernel.rank() || tuple[index] < 0) {
      Fail("{} is {}, but needs {} value(s) of at least 0", name, tuple, param.kernel.rank());
    }
    return tuple[index];
  };
  const int64_t whole = (axis.in - 1) * axis.stride + axis.span();
  // Old files have (0, 0) for no target.
  const bool has_target = param.target_shape != Shape::Filled(param.target_shape.rank(), 0);
  const bool pads_as_onnx = param.auto_pad != WindowAttrs::kAsGiven;
  if (pads_as_onnx) {
    if (!has_target) Fail("auto_pad needs a target_shape");
    axis.out = element("target_shape", param.target_shape);
    axis.pad = param.PadStart(std::max<int64_t>(whole + element("adj", param.adj) - axis.out, 0));
  } else if (has_target) {
    axis.out = element("target_shape", param.target_shape);
    axis.pad = (whole - axis.out + 1) / 2;
  } else {
    axis.out = whole - axis.pad - param.PadEnd(axis, index) + element("adj", param.adj);
  }
  if (axis.out < 1 || (has_target && axis.out >= whole + (pads_as_onnx ? axis.stride : 1))) {
    Fail("data is {}, too small for this padding or target shape. Give the model a larger input",
         data);
  }
}

template <bool kTransposed>
kernel::Window ConvolutionWindow(const Node& node, const std::optional<Shape>& data) {
  const auto& param = node.param<ConvolutionParam<kTransposed>>();
  if (!data) return param.Sliding();
  kernel::Window window = param.Over(*data);
  const int count = param.kernel.rank();
  for (int index = 0; index < count; ++index) {
    kernel::WindowAxis& axis = AxisOf(window, index, count);
    axis.out = kUnknownExtent;
    if (!IsOpen(axis.in)) SetOutput(param, index, *data, axis);
  }
  return window;
}

void CheckChannels(const Shape& data, const Shape& weight, int64_t channels) {
  if (!MustDiffer(data[1], channels)) return;
  Fail("weight {} takes {} channel(s), but data {} has {} on axis 1. {}", weight, channels, data,
       data[1],
       data.back() == channels
           ? "If the data is channels-last, move its last axis there"
           : "Check the input's shape, and that the parameter file is this model's");
}

template <bool kTransposed>
Shape ConvolutionShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<ConvolutionParam<kTransposed>>();
  const Shape data = in.symbolic(0, param.kernel.rank() + 2);
  param.Over(data);
  const int64_t groups = param.num_group;
  if (const Shape given = in.symbolic(1, 0); given.rank() == data.rank()) {
    CheckChannels(data, given, kTransposed ? given[0] : MultiplyExtents(given[1], groups));
  }
  if (data[1] == 0 || LeavesRemainder(data[1], groups) || param.num_filter % groups != 0) {
    Fail("{} input and {} output channels do not split into {} groups", data[1], param.num_filter,
         groups);
  }
  Shape weight = kTransposed ? Shape{data[1], param.num_filter / groups}
                             : Shape{param.num_filter, DivideExtent(data[1], groups)};
  for (const int64_t extent : param.kernel) weight.push_back(extent);
  in.Expect(1, weight);
  return OutputShape(ConvolutionWindow<kTransposed>(node, data), param.num_filter,
                     param.kernel.rank());
}

template <bool kTransposed>
constexpr Layer kLayer{ConvolutionWeights<kTransposed>, ConvolutionShape<kTransposed>,
                       ConvolutionWindow<kTransposed>, true};

}  // namespace

REQUANT_REGISTER_OP(Convolution)
    .describe("Convolves channels-first data on one to three axes.")
    .alias({"Convolution_v1"})
    .params<PlainParam>()
    .ignore_attrs({"workspace", "cudnn_tune", "cudnn_off"})
    .family(FloatLayer(kLayer<false>, "_requant_fused_conv"));

REQUANT_REGISTER_OP(Deconvolution)
    .describe("A transposed convolution. Its weight is (in, out / groups, kernel...).")
    .params<TransposedParam>()
    .ignore_attrs({"workspace", "cudnn_tune", "cudnn_off"})
    .family(FloatLayer(kLayer<true>, "_requant_fused_deconv"));

REQUANT_REGISTER_OP(_contrib_quantized_conv)
    .describe("Convolves 8-bit data with int8 weights, into exact int32 sums.")
    .family(QuantizedLayer("Convolution", "_requant_fused_quantized_conv"));

REQUANT_REGISTER_OP(_requant_row_conv)
    .describe("A 1x1 convolution of 8-bit data, with a range for each pixel, into floats.")
    .family(RowLayer("Convolution"));

REQUANT_REGISTER_OP(_requant_int16_conv)
    .describe("Convolves int16 data with int8 weights, into floats.")
    .family(Int16Layer("Convolution"));

REQUANT_REGISTER_OP(_requant_quantized_deconv)
    .describe("A transposed convolution of 8-bit data with int8 weights, into exact int32 sums.")
    .family(QuantizedLayer("Deconvolution", "_requant_fused_quantized_deconv"));

}  // namespace requant
