// UpSampling, float and quantized.

#include "graph/forward.h"
#include "kernel/elementwise/elementwise.h"
#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct UpSamplingParam : dmlc::Parameter<UpSamplingParam> {
  enum Sampling { kNearest, kBilinear };
  enum Joining { kConcat, kSum };
  int scale;
  int sample_type;
  int multi_input_mode;
  int num_args;

  DMLC_DECLARE_PARAMETER(UpSamplingParam) {
    DMLC_DECLARE_FIELD(scale).set_range(1, 1000).describe("The factor for the first input.");
    DMLC_DECLARE_FIELD(sample_type)
        .add_enum("nearest", kNearest)
        .add_enum("bilinear", kBilinear)
        .describe("bilinear is a depthwise Deconvolution with a stored weight.");
    DMLC_DECLARE_FIELD(multi_input_mode)
        .add_enum("concat", kConcat)
        .add_enum("sum", kSum)
        .set_default(kConcat)
        .describe("How nearest joins several inputs, once they have one size.");
    DMLC_DECLARE_FIELD(num_args).set_default(1).set_lower_bound(1).describe(
        "The number of inputs, for nearest.");
  }

  bool bilinear() const { return sample_type == kBilinear; }
};
REQUANT_REGISTER_PARAMETER(UpSamplingParam);

const UpSamplingParam& ParamOf(const Node& node) { return node.param<UpSamplingParam>(); }

int64_t BilinearKernel(int64_t scale) { return 2 * scale - scale % 2; }

Shapes UpSamplingShapes(const Node& node, InputShapes& in) {
  const UpSamplingParam& param = ParamOf(node);
  const Shape data = in.symbolic(0, 4);
  if (data.rank() != 4) Fail("data is {}, but must be (batch, channels, height, width)", data);
  Shape shape{data[0], data[1], MultiplyExtents(data[2], param.scale),
              MultiplyExtents(data[3], param.scale)};
  if (param.bilinear()) {
    in.Expect(1, {shape[1], 1, BilinearKernel(param.scale), BilinearKernel(param.scale)});
    return {shape};
  }
  const bool sums = param.multi_input_mode == UpSamplingParam::kSum;
  for (int input = 1; input < param.num_args; ++input) {
    const Shape other = in.symbolic(input, 4);
    const auto enlarges = [&](int axis) {
      return IsOpen(other[axis]) || (other[axis] > 0 && !LeavesRemainder(shape[axis], other[axis]));
    };
    if (other.rank() != 4 || MustDiffer(other[0], shape[0]) ||
        (sums && MustDiffer(other[1], shape[1])) || !enlarges(2) || !enlarges(3)) {
      Fail("input {} is {}, which does not enlarge to fit {}", input, other, shape);
    }
    if (!sums) shape[1] = AddExtents(shape[1], other[1]);
  }
  return {shape};
}

/// Repeats each pixel, into the channels of `out` from `first_channel` on.
void Enlarge(const Tensor& in, const Tensor& out, int64_t first_channel) {
  if (in.size() == 0) return;
  const Shape& shape = in.shape();
  const int64_t down = out.shape()[2] / shape[2];
  const int64_t across = out.shape()[3] / shape[3];
  const Shape from = in.strides();
  const auto [target, to] = StartingAt(out, 1, first_channel);
  CopyStrided({shape[0], shape[1], shape[2], down, shape[3], across}, SizeOf(in.dtype()),
              {in.raw(), {from[0], from[1], from[2], 0, from[3], 0}},
              {target, {to[0], to[1], to[2] * down, to[2], to[3] * across, to[3]}});
}

bool Sums(const Node& node) {
  return ParamOf(node).multi_input_mode == UpSamplingParam::kSum && ParamOf(node).num_args > 1;
}

Node AsDeconvolution(const Node& node, int64_t channels) {
  const int64_t scale = ParamOf(node).scale;
  const auto pair = [](int64_t value) { return FieldText(Shape{value, value}); };
  return Node::Call("Deconvolution", node.name,
                    {{"kernel", pair(BilinearKernel(scale))},
                     {"stride", pair(scale)},
                     {"pad", pair(scale / 2)},
                     {"num_filter", std::to_string(channels)},
                     {"num_group", std::to_string(channels)}});
}

void UpSample(const OpCall& call) {
  const Tensor& out = call.out[0];
  if (ParamOf(call.node).bilinear()) {
    Copy(Evaluate(AsDeconvolution(call.node, out.shape()[1]), call.in)[0], out);
    return;
  }
  int64_t channel = 0;
  for (int input = 0; input < ParamOf(call.node).num_args; ++input) {
    if (input > 0 && Sums(call.node)) {
      const Tensor enlarged =
          ScratchPieces(call.scratch).TakeTensor<float>(out.shape(), out.layout());
      Enlarge(call.in[input], enlarged, 0);
      kernel::Binary("add").Apply(out, enlarged, out);
    } else {
      Enlarge(call.in[input], out, channel);
      channel += call.in[input].shape()[1];
    }
  }
}

bool OnlyRepeats(const Node& node) {
  return !ParamOf(node).bilinear() && ParamOf(node).num_args == 1;
}

}  // namespace

REQUANT_REGISTER_OP(UpSampling)
    .describe("Enlarges images by a whole factor.")
    .params<UpSamplingParam>()
    .set_attr<FOpKind>([](const Node& node) {
      return OnlyRepeats(node) ? OpKind::kChannelwise : OpKind::kOther;
    })
    .ignore_attrs({"num_filter", "workspace"})
    .inputs({"arg0"},
            [](const Node& node) {
              return ParamOf(node).bilinear() ? Names{"data", "weight"}
                                              : NumberedNames("arg", ParamOf(node).num_args);
            })
    .set_attr<FInferShape>(UpSamplingShapes)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      return OnlyRepeats(node) ? SameTypes(node, in) : FloatTypes(node, in);
    })
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return Sums(call.node) ? call.out[0].bytes() : 0;
    })
    .set_attr<FCompute>(UpSample)
    .set_attr<FDependsOnCpu>([](const Node& node) { return ParamOf(node).bilinear(); })
    .set_attr<FFollowsLayout>(true)
    .set_attr<FMixesLayouts>(true);

REQUANT_REGISTER_OP(_requant_quantized_upsampling)
    .family(MovesCodesLike("UpSampling"))
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      if (!OnlyRepeats(node)) Fail("sample_type must be nearest, and num_args 1");
      ExpectOneRange(in, 1);
      return WithRange(UpSamplingShapes(node, in)[0]);
    });

REQUANT_EXTEND_OP(UpSampling)
    .family(QuantizedAs("_requant_quantized_upsampling", QuantizeType::kSupport, OnlyRepeats));

}  // namespace requant
