// Operators that hand their input on: copies, casts, and what only matters in training.

#include "operator/common.h"

namespace requant {
namespace {

struct DropoutParam : dmlc::Parameter<DropoutParam> {
  int mode;
  float p;

  DMLC_DECLARE_PARAMETER(DropoutParam) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("training", 0)
        .set_default(0)
        .describe("Dropout that is always on would make inference random, and is refused.");
    DMLC_DECLARE_FIELD(p).set_default(0.5F).describe("The share that training drops.");
  }
};
REQUANT_REGISTER_PARAMETER(DropoutParam);

struct CastParam : dmlc::Parameter<CastParam> {
  std::string dtype;

  DMLC_DECLARE_PARAMETER(CastParam) {
    DMLC_DECLARE_FIELD(dtype).describe("NumPy's name for the new type.");
  }
};
REQUANT_REGISTER_PARAMETER(CastParam);

DTypes CastType(const Node& node, const DTypes& /*in*/) {
  const std::string& name = node.param<CastParam>().dtype;
  const std::optional<DType> dtype = DTypeFromName(name);
  if (!dtype) Fail("there is no type '{}'", name);
  // A model that was trained in another float type runs in float32, as its parameters do.
  return {IsFloating(*dtype) ? DType::kFloat32 : *dtype};
}

void Convert(const OpCall& call) {
  ConvertElements(call.in[0].raw(), call.in[0].dtype(), call.out[0].raw(), call.out[0].dtype(),
                  call.in[0].size());
}

void HandsOn(Op& op) {
  op.set_attr<FInferShape>(FirstShape)
      .set_attr<FInferType>(SameTypes)
      .set_attr<FCompute>(Convert)
      .set_attr<FFollowsLayout>(true)
      .set_attr<FIsIdentity>(Always);
}

}  // namespace

REQUANT_REGISTER_OP(_copy).describe("The input.").alias({"identity"}).family(HandsOn);

REQUANT_REGISTER_OP(BlockGrad).describe("The input.").alias({"stop_gradient"}).family(HandsOn);

REQUANT_REGISTER_OP(MakeLoss).describe("The input.").alias({"make_loss"}).family(HandsOn);

REQUANT_REGISTER_OP(Dropout)
    .describe("At inference, the input.")
    .params<DropoutParam>()
    .ignore_attrs({"axes", "cudnn_off"})
    .family(HandsOn);

REQUANT_REGISTER_OP(LinearRegressionOutput)
    .describe("At inference, the input.")
    .training_inputs({"label"})
    .family(HandsOn);

REQUANT_REGISTER_OP(MAERegressionOutput)
    .describe("At inference, the input.")
    .training_inputs({"label"})
    .family(HandsOn);

REQUANT_REGISTER_OP(SVMOutput)
    .describe("At inference, the input.")
    .training_inputs({"label"})
    .family(HandsOn);

REQUANT_REGISTER_OP(Cast)
    .describe("Converts to another type. Every float type is float32.")
    .alias({"cast", "amp_cast"})
    .params<CastParam>()
    .set_attr<FInferShape>(FirstShape)
    .set_attr<FInferType>(CastType)
    .set_attr<FReadsWholeNumbers>([](const Node& node) {
      return !IsFloating(CastType(node, {})[0]);
    })
    .set_attr<FCompute>(Convert)
    .set_attr<FFollowsLayout>(true);

}  // namespace requant
