// Operators that hand their input on: copies, casts, and what only matters in training.

#include "kernel/elementwise/cast.h"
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

struct MulticastParam : dmlc::Parameter<MulticastParam> {
  int num_outputs;

  DMLC_DECLARE_PARAMETER(MulticastParam) {
    DMLC_DECLARE_FIELD(num_outputs).describe("The number of inputs, and of outputs.");
  }
};
REQUANT_REGISTER_PARAMETER(MulticastParam);

NamesOf OneForEach(const std::string& stem) {
  return [=](const Node& node) {
    return NumberedNames(stem, node.param<MulticastParam>().num_outputs);
  };
}

DTypes NamedCastType(const Node& node, const DTypes& /*in*/) {
  const std::string& name = node.param<CastParam>().dtype;
  const std::optional<DType> dtype = DTypeFromName(name);
  if (!dtype) Fail("there is no type '{}'", name);
  return {*dtype};
}

DTypes CastType(const Node& node, const DTypes& in) {
  const DType dtype = NamedCastType(node, in)[0];
  // A model that was trained in another float type runs in float32, as its parameters do.
  return {IsFloating(dtype) ? DType::kFloat32 : dtype};
}

void Convert(const OpCall& call) { kernel::Cast(call.in[0], call.out[0]); }

void HandsOn(Op& op) {
  op.set_attr<FInferShape>(FirstShape)
      .set_attr<FInferType>(SameTypes)
      .set_attr<FCompute>(Convert)
      .set_attr<FFollowsLayout>(true)
      .family(OfKind(OpKind::kIdentity));
}

}  // namespace

REQUANT_REGISTER_OP(_copy)
    .describe("The input.")
    .alias({"identity", "_np_copy", "_npi_copy", "_copyto", "_npi_copyto"})
    .family(HandsOn);

REQUANT_REGISTER_OP(BlockGrad)
    .describe("The input.")
    .alias({"stop_gradient", "_npx_stop_gradient"})
    .family(HandsOn);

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
    .alias({"cast", "_npi_cast", "_npx_cast"})
    .params<CastParam>()
    .set_attr<FInferShape>(FirstShape)
    .set_attr<FInferType>(CastType)
    .family(OfKind(OpKind::kCast))
    .set_attr<FInputUse>([](const Node& node, int /*input*/) {
      return IsFloating(CastType(node, {})[0]) ? InputUse::kValues : InputUse::kIndices;
    })
    .set_attr<FCompute>(Convert)
    .set_attr<FFollowsLayout>(true);

REQUANT_REGISTER_OP(_requant_cast)
    .describe("Converts to another type, float64 included.")
    .params<CastParam>()
    .set_attr<FInferShape>(FirstShape)
    .set_attr<FInferType>(NamedCastType)
    .set_attr<FCompute>(Convert)
    .set_attr<FFollowsLayout>(true);

REQUANT_REGISTER_OP(amp_cast)
    .describe("Converts between float types, and so hands the input on.")
    .alias({"_npi_amp_cast"})
    .params<CastParam>()
    .family(HandsOn);

REQUANT_REGISTER_OP(amp_multicast)
    .describe("Converts floats to one float type, and so hands the inputs on.")
    .alias({"_npi_amp_multicast"})
    .params<MulticastParam>()
    .ignore_attrs({"cast_narrow"})
    .inputs({"data0", "data1"}, OneForEach("data"))
    .outputs({"output0", "output1"}, OneForEach("output"))
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      Shapes shapes(in.size());
      for (int input = 0; input < in.size(); ++input) shapes[input] = in.symbolic(input);
      return shapes;
    })
    .set_attr<FInferType>([](const Node&, const DTypes& in) { return in; })
    .set_attr<FCompute>([](const OpCall& call) {
      for (size_t index = 0; index < call.in.size(); ++index) Copy(call.in[index], call.out[index]);
    })
    .family(OfKind(OpKind::kIdentity));

}  // namespace requant
