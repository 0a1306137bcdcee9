// Pooling and adaptive average pooling, float and quantized.

#include "kernel/pooling/pooling.h"

#include "operator/float64.h"
#include "operator/nn/window_attrs.h"
#include "operator/quantization/output_param.h"

namespace requant {
namespace {

using kernel::PoolKind;

struct PoolingParam : dmlc::Parameter<PoolingParam>, WindowAttrs {
  enum Convention { kValid, kFull, kSame, kCeil };
  int pool_type;
  int pooling_convention;
  bool global_pool;
  std::optional<bool> count_include_pad;
  std::optional<int> p_value;

  DMLC_DECLARE_PARAMETER(PoolingParam) {
    DMLC_DECLARE_FIELD(kernel).set_default({}).describe(
        "The window's extents, on one to three axes.");
    DMLC_DECLARE_FIELD(stride).set_default({}).describe("Default: 1 on each axis.");
    DMLC_DECLARE_FIELD(pad).set_default({}).describe("At both ends of each axis. Default: 0.");
    REQUANT_DECLARE_UNEVEN_PADDING();
    DMLC_DECLARE_FIELD(dilate).set_default({}).describe("Default: 1 on each axis. Not in MXNet.");
    DMLC_DECLARE_FIELD(pool_type)
        .add_enum("max", static_cast<int>(PoolKind::kMax))
        .add_enum("avg", static_cast<int>(PoolKind::kAverage))
        .add_enum("sum", static_cast<int>(PoolKind::kSum))
        .add_enum("lp", static_cast<int>(PoolKind::kLp))
        .set_default(static_cast<int>(PoolKind::kMax))
        .describe("What is taken of each window.");
    DMLC_DECLARE_FIELD(pooling_convention)
        .add_enum("valid", kValid)
        .add_enum("full", kFull)
        .add_enum("same", kSame)
        .add_enum("ceil", kCeil)
        .set_default(kValid)
        .describe(
            "Whether a last window that sticks out is dropped (valid) or kept. ceil, which MXNet "
            "lacks, keeps it unless it starts past the input.");
    DMLC_DECLARE_FIELD(global_pool)
        .set_default(false)
        .describe("One window covers all of the input.");
    DMLC_DECLARE_FIELD(count_include_pad)
        .set_default({})
        .describe("An average counts padding. Default: true.");
    DMLC_DECLARE_FIELD(p_value).set_default({}).describe("The power, for lp.");
    DMLC_DECLARE_FIELD(layout).set_default("None").describe("Channels must be on axis 1.");
  }
};
REQUANT_REGISTER_PARAMETER(PoolingParam);

struct AdaptiveParam : dmlc::Parameter<AdaptiveParam> {
  Shape output_size;

  DMLC_DECLARE_PARAMETER(AdaptiveParam) {
    DMLC_DECLARE_FIELD(output_size)
        .set_default({})
        .describe("Height and width, or one for both. Default: 1.");
  }
};
REQUANT_REGISTER_PARAMETER(AdaptiveParam);

kernel::Pooling AdaptivePooling(const AdaptiveParam& param, const Shape& data) {
  const Shape size = param.output_size.rank() == 0 ? Shape{1} : param.output_size;
  if (size.rank() > 2 || size[0] < 1 || size.back() < 1) {
    Fail("output_size is {}, but needs one or two values of at least 1", size);
  }
  kernel::Pooling pooling{WindowAttrs{{1, 1}, {}, {}, {}, "None"}.Over(data), PoolKind::kAverage};
  pooling.adaptive = true;
  pooling.window.y.out = size[0];
  pooling.window.x.out = size.back();
  return pooling;
}

int64_t OutputExtent(int convention, const kernel::WindowAxis& axis, int64_t pad_end,
                     const Shape& data) {
  if (convention == PoolingParam::kValid) return Travel(axis, pad_end, data) / axis.stride + 1;
  if (convention == PoolingParam::kSame) return CeilDiv(axis.in + axis.pad + pad_end, axis.stride);
  if (convention == PoolingParam::kFull) {
    return CeilDiv(Travel(axis, pad_end, data), axis.stride) + 1;
  }
  // Here even the first window may stick out.
  const int64_t last = Travel(axis, pad_end + axis.stride - 1, data) / axis.stride;
  return axis.InputAt(last, 0) < axis.in ? last + 1 : last;
}

kernel::Pooling PoolingOf(const Node& node, const Shape& data) {
  if (const auto* adaptive = node.find_param<AdaptiveParam>()) {
    return AdaptivePooling(*adaptive, data);
  }
  const auto& param = node.param<PoolingParam>();
  if (data.rank() < 3) Fail("data is {}, but needs a batch axis, a channel axis and more", data);
  const WindowAttrs whole{Shape(data.begin() + 2, data.end()), {}, {}, {}, param.layout};
  const WindowAttrs& attrs = param.global_pool ? whole : param;
  kernel::Pooling pooling{attrs.Over(data), static_cast<PoolKind>(param.pool_type),
                          param.count_include_pad.value_or(true), false, param.p_value.value_or(0)};
  if (pooling.kind == PoolKind::kLp && pooling.power < 1) {
    Fail("lp pooling needs a p_value of at least 1");
  }
  const int count = attrs.kernel.rank();
  for (int index = 0; index < count; ++index) {
    kernel::WindowAxis& axis = AxisOf(pooling.window, index, count);
    axis.out = kUnknownExtent;
    if (IsOpen(axis.in)) continue;
    const int64_t pad_end = pooling.pad_end[3 - count + index] = attrs.PadEnd(axis, index);
    axis.out = param.global_pool ? 1 : OutputExtent(param.pooling_convention, axis, pad_end, data);
  }
  return pooling;
}

Shape PooledShape(const Node& node, const InputShapes& in) {
  const auto* param = node.find_param<PoolingParam>();
  const bool is_global = param != nullptr && param->global_pool;
  Shape data =
      is_global ? in.symbolic(0) : in.symbolic(0, param != nullptr ? param->kernel.rank() + 2 : 4);
  // The result is the same for a picture of any size.
  if (is_global && data.rank() > 2) std::replace_if(data.begin() + 2, data.end(), IsOpen, 1);
  const kernel::Window window = PoolingOf(node, data).window;
  return OutputShape(window, data[1], data.rank() - 2);
}

PoolKind PoolKindOf(const Node& node) {
  const auto* param = node.find_param<PoolingParam>();
  return param != nullptr ? static_cast<PoolKind>(param->pool_type) : PoolKind::kAverage;
}

bool IsMax(const Node& node) { return PoolKindOf(node) == PoolKind::kMax; }
bool IsAverage(const Node& node) { return PoolKindOf(node) == PoolKind::kAverage; }

/// Averages lie closer together than their inputs, so a range of their own is finer.
bool HasOwnRange(const Node& node) { return IsAverage(node) && CalibratedRange(node); }

bool QuantizedRange(const OpCall& call) {
  return HasOwnRange(call.node) ? WriteCalibratedRange(call) : PassRange(call);
}

DTypes QuantizedPoolingTypes(const Node& node, const DTypes& in) {
  if (!IsMax(node) && !IsAverage(node)) Fail("pool_type must be max or avg");
  RequireQuantized(node, in, 0, 1, kByteTypes);
  return WithRange(HasOwnRange(node) ? OutputAttrsOf(node).TypeOr(in[0]) : in[0]);
}

void QuantizedPool(const OpCall& call) {
  QuantizedRange(call);
  kernel::PoolCodes(PoolingOf(call.node, call.in[0].shape()), call.in[0],
                    Quantized::In(call, 0, 1).encoding(), call.out[0],
                    Quantized::Out(call).encoding());
}

Edge SpellOldPooling(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
  const auto& param = node.param<PoolingParam>();
  Attrs attrs = node.attrs;
  Edge data = inputs[0];
  if (param.global_pool) return graph.Call("Pooling", node.name, {data}, attrs);
  if (IsAverage(node) && param.pooling_convention == PoolingParam::kFull) {
    attrs["pool_type"] = "sum";
    return graph.Call("_div_scalar", node.name,
                      {graph.Call("Pooling", node.name + "_sum", {data}, attrs)},
                      {{"scalar", std::to_string(param.kernel.size())}});
  }
  if (IsMax(node) &&
      std::any_of(param.pad.begin(), param.pad.end(), [](int64_t pad) { return pad != 0; })) {
    OptionalInts widths(4, 0);
    for (const int64_t pad : param.pad) widths.insert(widths.end(), 2, pad);
    data = graph.Call("Pad", node.name + "_pad", {data},
                      {{"mode", "constant"}, {"pad_width", FieldText(widths)}});
    attrs.erase("pad");
  }
  return graph.Call("Pooling", node.name, {data}, attrs);
}

/// For Op::family: a float pooling operator. Also registers its quantized form.
std::function<void(Op&)> Pools(const std::string& quantized_op) {
  return [=](Op& op) {
    op.set_attr<FInferShape>(
          [](const Node& node, InputShapes& in) { return Shapes{PooledShape(node, in)}; })
        .set_attr<FInferType>(AnyFloatTypes)
        .set_attr<FCompute>([](const OpCall& call) {
          kernel::PoolFloats(PoolingOf(call.node, call.in[0].shape()), call.in[0], call.out[0]);
        })
        .set_attr<FChannelsLast>(DataInput)
        .family(OfKind(OpKind::kChannelwise))
        .family(QuantizedAs(quantized_op, QuantizeType::kSupport,
                            [](const Node& node) { return IsMax(node) || IsAverage(node); }));
    Op::Register(quantized_op)
        .describe(
            op.name +
            " of 8-bit codes. The range is handed on, unless an average has a calibrated one.")
        .params_of(op)
        .params<OutputParam>()
        .family(OneQuantizedInput)
        .family(OneQuantizedOutput)
        .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
          ExpectOneRange(in, 1);
          return WithRange(PooledShape(node, in));
        })
        .set_attr<FInferType>(QuantizedPoolingTypes)
        .set_attr<FQuantized>(QuantizedFrom::kCodes)
        .set_attr<FInferRange>(QuantizedRange)
        .set_attr<FCompute>(QuantizedPool)
        .set_attr<FChannelsLast>(DataInput)
        .set_attr<FRangeSource>([](const Node& node) {
          if (IsAverage(node)) return RangeSource::kCalibration;
          return IsMax(node) ? RangeSource::kShared : RangeSource::kInputs;
        });
  };
}

}  // namespace

REQUANT_REGISTER_OP(Pooling)
    .describe("The maximum, average, sum or p-norm of each window, on one to three axes.")
    .params<PoolingParam>()
    .ignore_attrs({"cudnn_off"})
    .family(Pools("_contrib_quantized_pooling"));

REQUANT_REGISTER_OP(Pooling_v1)
    .describe("Pooling that pads with zeros, and divides each average by the whole window's size.")
    .params_of(Op::Extend("Pooling"))
    .set_attr<FInferShape>(*Op::Extend("Pooling").attr<FInferShape>())
    .set_attr<FInferType>(AnyFloatTypes)
    .family(ShorthandFor(SpellOldPooling));

REQUANT_REGISTER_OP(_contrib_AdaptiveAvgPooling2D)
    .describe("Averages an image down to a given size.")
    .params<AdaptiveParam>()
    .family(Pools("_requant_quantized_adaptive_pooling"));

}  // namespace requant
