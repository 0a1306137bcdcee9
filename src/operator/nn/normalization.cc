// Normalizations by the data's own statistics: LRN, L2Normalization, LayerNorm and InstanceNorm.

#include "kernel/elementwise/elementwise.h"
#include "kernel/reduction/layer_norm.h"
#include "kernel/reduction/lines.h"
#include "kernel/reference/double_lines.h"
#include "operator/float64.h"

namespace requant {
namespace {

using kernel::Lines;

struct LrnParam : dmlc::Parameter<LrnParam> {
  int nsize;
  float alpha;
  float beta;
  float knorm;

  DMLC_DECLARE_PARAMETER(LrnParam) {
    DMLC_DECLARE_FIELD(nsize).set_lower_bound(1).describe("The number of neighbouring channels.");
    DMLC_DECLARE_FIELD(alpha).set_default(1e-4F).describe("Multiplies their mean square.");
    DMLC_DECLARE_FIELD(beta).set_default(0.75F).describe("The power.");
    DMLC_DECLARE_FIELD(knorm).set_default(2).describe("Added before the power is taken.");
  }
};
REQUANT_REGISTER_PARAMETER(LrnParam);

struct L2Param : dmlc::Parameter<L2Param> {
  enum Mode { kInstance, kChannel, kSpatial };
  float eps;
  int mode;

  DMLC_DECLARE_PARAMETER(L2Param) {
    DMLC_DECLARE_FIELD(eps).set_default(1e-10F).describe("Added to the sum of squares.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("instance", kInstance)
        .add_enum("channel", kChannel)
        .add_enum("spatial", kSpatial)
        .set_default(kInstance)
        .describe("Over all axes from 1 on, over axis 1, or over all from 2 on.");
  }
};
REQUANT_REGISTER_PARAMETER(L2Param);

struct LayerNormParam : dmlc::Parameter<LayerNormParam> {
  int axis;
  float eps;

  DMLC_DECLARE_PARAMETER(LayerNormParam) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis to normalize.");
    DMLC_DECLARE_FIELD(eps).set_default(1e-5F).describe("Added to the variance.");
  }
};
REQUANT_REGISTER_PARAMETER(LayerNormParam);

struct InstanceNormParam : dmlc::Parameter<InstanceNormParam> {
  float eps;

  DMLC_DECLARE_PARAMETER(InstanceNormParam) {
    DMLC_DECLARE_FIELD(eps).set_default(1e-3F).describe("Added to the variance.");
  }
};
REQUANT_REGISTER_PARAMETER(InstanceNormParam);

/// For data with channels on axis 1.
Shapes ChannelsShape(const Node& /*node*/, InputShapes& in) {
  const int64_t channels = in.symbolic(0)[ResolveAxis(1, in.symbolic(0))];
  for (int input = 1; input < in.size(); ++input) in.Expect(input, {channels});
  return {in.symbolic(0)};
}

void Lrn(const OpCall& call) {
  const auto& param = call.node.param<LrnParam>();
  const Lines lines = Lines::Along(call.in[0], 1);
  const kernel::LocalResponse response{param.nsize, param.alpha, param.beta, param.knorm};
  if (IsInFloat64(call)) {
    return kernel::doubles::NormalizeLocally(lines, response, call.in[0].data<double>(),
                                             call.out[0].data<double>());
  }
  kernel::NormalizeLocally(lines, response, call.in[0].data<float>(), call.out[0].data<float>());
}

void L2Normalization(const OpCall& call) {
  const auto& param = call.node.param<L2Param>();
  const Shape& shape = call.in[0].shape();
  const Lines lines = Lines::Across(shape, param.mode == L2Param::kSpatial ? 2 : 1,
                                    param.mode == L2Param::kChannel ? 2 : shape.rank());
  if (IsInFloat64(call)) {
    return kernel::doubles::NormalizeL2(lines, param.eps, call.in[0].data<double>(),
                                        call.out[0].data<double>());
  }
  kernel::NormalizeL2(lines, param.eps, call.in[0].data<float>(), call.out[0].data<float>());
}

/// Standardizes the lines, and then applies gamma and beta along `axis`.
void Standardize(const OpCall& call, const Lines& lines, float epsilon, int axis) {
  const Tensor& out = call.out[0];
  const Shape shape = ChannelShape(out.shape(), axis);
  if (IsInFloat64(call)) {
    kernel::doubles::Standardize(lines, epsilon, call.in[0].data<double>(), out.data<double>());
    kernel::Binary("mul").Apply(out, call.in[1].Reshaped(shape), out);
    return kernel::Binary("add").Apply(out, call.in[2].Reshaped(shape), out);
  }
  kernel::Standardize(lines, epsilon, call.in[0].data<float>(), out.data<float>());
  kernel::ScaleAndShift(out, call.in[1].Reshaped(shape), call.in[2].Reshaped(shape), out);
}

Shapes LayerNormShape(const Node& node, InputShapes& in) {
  const int64_t length =
      in.symbolic(0)[ResolveAxis(node.param<LayerNormParam>().axis, in.symbolic(0))];
  in.Expect(1, {length});
  in.Expect(2, {length});
  return {in.symbolic(0)};
}

void LayerNorm(const OpCall& call) {
  const auto& param = call.node.param<LayerNormParam>();
  const int axis = ResolveAxis(param.axis, call.in[0].shape());
  const Lines lines = Lines::Along(call.in[0], axis);
  if (lines.inner != 1 || IsInFloat64(call)) return Standardize(call, lines, param.eps, axis);
  kernel::NormalizeRows(lines.outer, lines.length, param.eps, call.in[0].data<float>(),
                        call.in[1].data<float>(), call.in[2].data<float>(),
                        call.out[0].data<float>());
}

void InstanceNorm(const OpCall& call) {
  const Shape& shape = call.in[0].shape();
  Standardize(call, Lines::Across(shape, 2, shape.rank()), call.node.param<InstanceNormParam>().eps,
              1);
}

}  // namespace

REQUANT_REGISTER_OP(LRN)
    .describe("Divides each element by a power of the energy of its neighbouring channels.")
    .params<LrnParam>()
    .set_attr<FInferShape>(ChannelsShape)
    .set_attr<FInferType>(AnyFloatTypes)
    .set_attr<FCompute>(Lrn)
    .set_attr<FFollowsLayout>(true);

REQUANT_REGISTER_OP(L2Normalization)
    .describe("Divides by the Euclidean norm.")
    .params<L2Param>()
    .set_attr<FInferShape>(ChannelsShape)
    .set_attr<FInferType>(AnyFloatTypes)
    .set_attr<FCompute>(L2Normalization)
    .set_attr<FInPlace>(FirstInput);

REQUANT_REGISTER_OP(LayerNorm)
    .describe(
        "Gives each line along an axis mean 0 and variance 1, and then applies gamma and beta.")
    .inputs({"data", "gamma", "beta"})
    .params<LayerNormParam>()
    .ignore_attrs({"output_mean_var"})
    .set_attr<FInferShape>(LayerNormShape)
    .set_attr<FInferType>(AnyFloatTypes)
    .set_attr<FCompute>(LayerNorm)
    .set_attr<FFollowsLayout>(true)
    .set_attr<FInPlace>(FirstInput);

REQUANT_REGISTER_OP(InstanceNorm)
    .describe(
        "Gives each channel of each sample mean 0 and variance 1, and then applies gamma and beta.")
    .inputs({"data", "gamma", "beta"})
    .params<InstanceNormParam>()
    .set_attr<FInferShape>(ChannelsShape)
    .set_attr<FInferType>(AnyFloatTypes)
    .set_attr<FCompute>(InstanceNorm)
    .set_attr<FInPlace>(FirstInput);

}  // namespace requant
