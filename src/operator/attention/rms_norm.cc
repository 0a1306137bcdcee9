// The normalization of most decoders. A session makes it of the steps that files hold.

#include "kernel/reduction/rms_norm.h"

#include "operator/common.h"

namespace requant {
namespace {

struct RmsNormParam : dmlc::Parameter<RmsNormParam> {
  std::optional<float> eps;
  bool inverts;

  DMLC_DECLARE_PARAMETER(RmsNormParam) {
    DMLC_DECLARE_FIELD(eps).set_default({}).describe("Added to the mean of the squares.");
    DMLC_DECLARE_FIELD(inverts).set_default(false).describe(
        "Multiplies by the root's inverse, and does not divide by it.");
  }
};
REQUANT_REGISTER_PARAMETER(RmsNormParam);

Shapes RmsNormShape(const Node& /*node*/, InputShapes& in) {
  const Shape data = in.symbolic(0);
  in.Expect(1, {data[ResolveAxis(-1, data)]});
  return {data};
}

void RmsNorm(const OpCall& call) {
  const auto& param = call.node.param<RmsNormParam>();
  const Shape& shape = call.in[0].shape();
  kernel::NormalizeByRms(shape.size(0, shape.rank() - 1), shape.back(), param.eps.value_or(0),
                         param.inverts, call.in[0].data<float>(), call.in[1].data<float>(),
                         call.out[0].data<float>());
}

}  // namespace

REQUANT_REGISTER_OP(_requant_rms_norm)
    .describe("Divides by the root mean square along the last axis, and multiplies by gamma.")
    .inputs({"data", "gamma"})
    .params<RmsNormParam>()
    .set_attr<FInferShape>(RmsNormShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FInPlace>(FirstInput)
    .set_attr<FCompute>(RmsNorm);

}  // namespace requant
