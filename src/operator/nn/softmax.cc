// The softmax operators, float and quantized.

#include "kernel/reduction/softmax.h"

#include "kernel/reduction/softmax_block.h"
#include "kernel/reference/double_lines.h"
#include "operator/float64.h"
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
    DMLC_DECLARE_FIELD(use_length)
        .set_default({})
        .describe("Takes a second input, with each line's length. The rest of it becomes 0.");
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

struct PaddedSumParam : dmlc::Parameter<PaddedSumParam> {
  bool padded_sum;

  DMLC_DECLARE_PARAMETER(PaddedSumParam) {
    DMLC_DECLARE_FIELD(padded_sum)
        .set_default(false)
        .describe("Sums each line as if masked elements followed it, so that those change no bit.");
  }
};
REQUANT_REGISTER_PARAMETER(PaddedSumParam);

void RunSoftmax(const OpCall& call, const Lines& lines) {
  if (IsInFloat64(call))
    return kernel::doubles::Softmax(lines, 1, call.in[0].data<double>(),
                                    call.out[0].data<double>());
  kernel::Softmax(lines, 1, call.in[0].data<float>(), call.out[0].data<float>());
}

Lines Along(const OpCall& call, int axis) {
  return Lines::Along(call.in[0], ResolveAxis(axis, call.in[0].shape()));
}

void LogSoftmax(const OpCall& call) {
  const auto& param = call.node.param<SoftmaxParam>();
  if (IsInFloat64(call)) {
    return kernel::doubles::LogSoftmax(Along(call, param.axis), param.temperature.value_or(1),
                                       call.in[0].data<double>(), call.out[0].data<double>());
  }
  kernel::LogSoftmax(Along(call, param.axis), param.temperature.value_or(1),
                     call.in[0].data<float>(), call.out[0].data<float>());
}

/// The kernel adds the last few elements of a line in another order than the others. So each line
/// is filled up to where it has none of those.
void SoftmaxAsIfPadded(const Lines& lines, float temperature, const float* in, float* out) {
  constexpr int64_t kGroupElements = 4096;
  const int64_t width = RoundUp(lines.length, kernel::softmax::kPartials);
  if (width == lines.length || lines.inner != 1)
    return kernel::Softmax(lines, temperature, in, out);
  kernel::CheckTemperature(temperature);
  const int64_t group = std::max(kernel::softmax::kPartials, kGroupElements / width);
  ParallelFor(lines.outer, GrainFor(4 * width), [&](int64_t begin, int64_t end, int) {
    std::vector<float> padded(group * width);
    for (int64_t first = begin; first < end; first += group) {
      const int64_t count = std::min(group, end - first);
      for (int64_t line = 0; line < count; ++line) {
        float* row = padded.data() + line * width;
        std::fill(std::copy_n(in + (first + line) * lines.length, lines.length, row), row + width,
                  -INFINITY);
      }
      kernel::Softmax({count, width, 1}, temperature, padded.data(), padded.data());
      for (int64_t line = 0; line < count; ++line)
        std::copy_n(&padded[line * width], lines.length, out + (first + line) * lines.length);
    }
  });
}

/// `in` is the node's data, or its output once that holds the data.
void SoftmaxOf(const OpCall& call, const Tensor& in) {
  const auto& param = call.node.param<SoftmaxParam>();
  if (IsInFloat64(call)) {
    return kernel::doubles::Softmax(Along(call, param.axis), param.temperature.value_or(1),
                                    in.data<double>(), call.out[0].data<double>());
  }
  const auto run =
      call.node.param<PaddedSumParam>().padded_sum ? SoftmaxAsIfPadded : kernel::Softmax;
  run(Lines::Along(in, ResolveAxis(param.axis, in.shape())), param.temperature.value_or(1),
      in.data<float>(), call.out[0].data<float>());
}

bool UsesLength(const Node& node) {
  const auto* param = node.find_param<SoftmaxParam>();
  return param != nullptr && param->use_length.value_or(false);
}

/// Writes `value` to the elements of the output that lie past their line's length.
void FillHidden(const OpCall& call, int axis, const int64_t* lengths, float value) {
  const Tensor& out = call.out[0];
  const Shape given = call.in[1].strides();
  Shape length_strides = Shape::Filled(out.shape().rank(), 0);
  Shape position_strides = length_strides;
  position_strides[axis] = 1;
  for (int other = 0; other < out.shape().rank(); ++other) {
    if (other != axis) length_strides[other] = given[other > axis ? other - 1 : other];
  }
  auto* values = out.data<float>();
  BlockLoop(out.shape(), {out.strides(), length_strides, position_strides})
      .Run([&](const BlockLoop::Block& block) {
        for (int64_t row = 0; row < block.rows; ++row) {
          for (int64_t col = 0; col < block.cols; ++col) {
            const auto at = [&](const Placement& array) {
              return array.offset + row * array.row_stride + col * array.col_stride;
            };
            if (at(block.at[2]) >= lengths[at(block.at[1])]) values[at(block.at[0])] = value;
          }
        }
      });
}

void SoftmaxWithLength(const OpCall& call) {
  const auto& param = call.node.param<SoftmaxParam>();
  const int axis = ResolveAxis(param.axis, call.in[0].shape());
  const Tensor& given = call.in[1];
  auto* lengths = ScratchPieces(call.scratch).Take<int64_t>(given.size());
  ConvertElements(given.raw(), given.dtype(), lengths, DType::kInt64, given.size());
  Copy(call.in[0], call.out[0]);
  FillHidden(call, axis, lengths, -INFINITY);
  SoftmaxOf(call, call.out[0]);
  FillHidden(call, axis, lengths, 0);  // A line of length 0 has become NaN.
}

Shapes ShapeWithLength(const Node& node, InputShapes& in) {
  const int axis = ResolveAxis(node.param<SoftmaxParam>().axis, in.symbolic(0));
  Shape lengths;
  for (int other = 0; other < in.symbolic(0).rank(); ++other) {
    if (other != axis) lengths.push_back(in.symbolic(0)[other]);
  }
  in.Expect(1, lengths.rank() > 0 ? lengths : Shape{1});
  return {in.symbolic(0)};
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
    if (UsesLength(node)) Fail("only softmax takes use_length");
    kernel::CheckTemperature(param->temperature.value_or(1));
    ResolveAxis(param->axis, data);
  }
  return data;
}

bool WriteShareRange(const OpCall& call) {
  Quantized::Out(call).SetRange(CalibratedRange(call.node).value_or(Range{0, 1}));
  return true;
}

DTypes QuantizedSoftmaxTypes(const Node& node, const DTypes& in) {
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
  op.set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      return Shapes{CheckedShape(node, in.symbolic(0))};
    })
      .set_attr<FInferType>(AnyFloatTypes)
      .set_attr<FFollowsLayout>(true)
      .set_attr<FInPlace>(FirstInput)
      .family(OfKind(OpKind::kSoftmax));
}

}  // namespace

REQUANT_REGISTER_OP(softmax)
    .describe("e^x over the sum of e^x along an axis.")
    .params<SoftmaxParam, PaddedSumParam>()
    .ignore_attrs({"dtype"})
    .inputs({"data"},
            [](const Node& node) {
              return UsesLength(node) ? Names{"data", "length"} : Names{"data"};
            })
    .family(SumsToOne)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      return UsesLength(node) ? ShapeWithLength(node, in)
                              : Shapes{CheckedShape(node, in.symbolic(0))};
    })
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      return (UsesLength(node) ? FloatTypes : AnyFloatTypes)(node, {in[0]});
    })
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return ScratchPieces::BytesFor<int64_t>(UsesLength(call.node) ? call.in[1].size() : 0);
    })
    .set_attr<FCompute>([](const OpCall& call) {
      UsesLength(call.node) ? SoftmaxWithLength(call) : SoftmaxOf(call, call.in[0]);
    })
    .family(QuantizedAs("_requant_quantized_softmax", QuantizeType::kSupport, [](const Node& node) {
      return !UsesLength(node) && node.attrs.count("padded_sum") == 0;
    }));

// Quantizing leaves the range at [0, 1]: a class that calibration never saw can still be certain.
REQUANT_REGISTER_OP(_requant_quantized_softmax)
    .describe("Softmax of codes. The result's range is the calibrated one, or else [0, 1].")
    .params<SoftmaxParam, OutputParam>()
    .ignore_attrs({"dtype"})
    .family(OneQuantizedInput)
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      ExpectOneRange(in, 1);
      return WithRange(CheckedShape(node, in.symbolic(0)));
    })
    .set_attr<FInferType>(QuantizedSoftmaxTypes)
    .set_attr<FQuantized>(QuantizedFrom::kCodes)
    .set_attr<FInferRange>(WriteShareRange)
    .set_attr<FCompute>(QuantizedSoftmax)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FInPlace>(FirstInput);

REQUANT_REGISTER_OP(log_softmax)
    .describe("The logarithm of softmax.")
    .params<SoftmaxParam>()
    .ignore_attrs({"dtype"})
    .family(SumsToOne)
    .set_attr<FCompute>(LogSoftmax);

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
