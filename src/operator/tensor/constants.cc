// Operators that make a tensor of one value, or of ones and zeros by diagonals.

#include "operator/tensor/constants.h"

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct TypeParam : dmlc::Parameter<TypeParam> {
  std::string dtype;

  DMLC_DECLARE_PARAMETER(TypeParam) {
    DMLC_DECLARE_FIELD(dtype).set_default("None").describe(
        "NumPy's name for the type. Default: the input's, or float32.");
  }
};
REQUANT_REGISTER_PARAMETER(TypeParam);

struct NewShapeParam : dmlc::Parameter<NewShapeParam> {
  Shape shape;

  DMLC_DECLARE_PARAMETER(NewShapeParam) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The result's.");
  }
};
REQUANT_REGISTER_PARAMETER(NewShapeParam);

/// MXNet 2 writes a number once for each kind of type, and leaves the others 0.
struct FullParam : dmlc::Parameter<FullParam> {
  double value;
  double int_value;
  double uint_value;

  DMLC_DECLARE_PARAMETER(FullParam) {
    DMLC_DECLARE_FIELD(value).set_default(0).describe("Of each element.");
    DMLC_DECLARE_ALIAS(value, fill_value);
    DMLC_DECLARE_ALIAS(value, double_value);
    DMLC_DECLARE_FIELD(int_value).set_default(0).describe("MXNet 2's name for a whole value.");
    DMLC_DECLARE_FIELD(uint_value).set_default(0).describe("Likewise.");
  }
};
REQUANT_REGISTER_PARAMETER(FullParam);

struct EyeParam : dmlc::Parameter<EyeParam> {
  int N;                 // NOLINT(readability-identifier-naming): MXNet's name.
  std::optional<int> M;  // NOLINT(readability-identifier-naming)
  int k;

  DMLC_DECLARE_PARAMETER(EyeParam) {
    DMLC_DECLARE_FIELD(N).describe("The number of rows.");
    DMLC_DECLARE_FIELD(M).set_default({}).describe("The number of columns. Default: N.");
    DMLC_DECLARE_FIELD(k).set_default(0).describe("How far the diagonal lies above the main one.");
  }
};
REQUANT_REGISTER_PARAMETER(EyeParam);

void Typed(Op& op) {
  op.params<TypeParam>()
      .ignore_attrs({"ctx", "device"})
      .set_attr<FInferType>([](const Node& node, const DTypes& in) {
        return DTypes{
            NamedType(node.param<TypeParam>().dtype, in.empty() ? DType::kFloat32 : in[0])};
      });
}

void OfShape(Op& op) {
  op.family(WithoutInputs)
      .params<NewShapeParam>()
      .set_attr<FInferShape>(
          [](const Node& node, InputShapes&) { return Shapes{node.param<NewShapeParam>().shape}; });
}

void Zeros(const OpCall& call) { Fill(call.out[0], 0); }
void Ones(const OpCall& call) { Fill(call.out[0], 1); }
void Full(const OpCall& call) {
  const auto& param = call.node.param<FullParam>();
  Fill(call.out[0], param.value + param.int_value + param.uint_value);
}

Shapes EyeShape(const Node& node, InputShapes& /*in*/) {
  const auto& param = node.param<EyeParam>();
  return {{param.N, param.M.value_or(0) == 0 ? param.N : *param.M}};
}

/// Ones where `holds(column - row, k)`.
template <class Compare>
void Diagonals(const OpCall& call) {
  const auto* param = call.node.find_param<EyeParam>();
  const Shape& shape = call.out[0].shape();
  const int64_t columns = shape[ResolveAxis(1, shape)];
  Generate(call.out[0], [&](int64_t i) {
    return Compare()(i % columns - i / columns, param != nullptr ? param->k : 0) ? 1 : 0;
  });
}

}  // namespace

void Generate(const Tensor& out, const std::function<double(int64_t)>& value_at) {
  constexpr int64_t kChunk = 256;
  std::array<double, kChunk> values;
  for (int64_t done = 0; done < out.size(); done += kChunk) {
    const int64_t length = std::min(kChunk, out.size() - done);
    for (int64_t i = 0; i < length; ++i) values[i] = value_at(done + i);
    ConvertElements(values.data(), DType::kFloat64, ElementAt(out, done), out.dtype(), length);
  }
}

void WithoutInputs(Op& op) { op.family(Typed).inputs({}); }

void LikeInput(Op& op) {
  op.family(Typed)
      .set_attr<FInferShape>(FirstShape)
      .set_attr<FInputUse>(OnEveryInput(InputUse::kShape));
}

REQUANT_REGISTER_OP(_zeros)
    .describe("Zeros.")
    .alias({"_zeros_without_dtype"})
    .family(OfShape)
    .set_attr<FCompute>(Zeros);

// No alias: in `_zeros`, an extent of 0 may stand for an unknown one.
REQUANT_REGISTER_OP(_npi_zeros).describe("Zeros.").family(OfShape).set_attr<FCompute>(Zeros);

REQUANT_REGISTER_OP(_ones)
    .describe("Ones.")
    .alias({"_npi_ones"})
    .family(OfShape)
    .set_attr<FCompute>(Ones);

REQUANT_REGISTER_OP(_full)
    .describe("One value throughout.")
    .alias({"_npi_full"})
    .family(OfShape)
    .params<FullParam>()
    .ignore_attrs({"value_type"})
    .set_attr<FCompute>(Full);

REQUANT_REGISTER_OP(zeros_like)
    .describe("Zeros in the input's shape.")
    .family(LikeInput)
    .set_attr<FCompute>(Zeros);

REQUANT_REGISTER_OP(ones_like)
    .describe("Ones in the input's shape.")
    .family(LikeInput)
    .set_attr<FCompute>(Ones);

REQUANT_REGISTER_OP(_npi_full_like)
    .describe("One value in the input's shape.")
    .family(LikeInput)
    .params<FullParam>()
    .set_attr<FCompute>(Full);

REQUANT_REGISTER_OP(_eye)
    .describe("A matrix with ones on one diagonal.")
    .alias({"_npi_eye"})
    .family(WithoutInputs)
    .params<EyeParam>()
    .set_attr<FInferShape>(EyeShape)
    .set_attr<FCompute>(Diagonals<std::equal_to<>>);

REQUANT_REGISTER_OP(_npi_identity)
    .describe("A matrix with ones on the main diagonal.")
    .family(OfShape)
    .set_attr<FCompute>(Diagonals<std::equal_to<>>);

REQUANT_REGISTER_OP(_npi_tri)
    .describe("A matrix with ones on and below one diagonal.")
    .family(WithoutInputs)
    .params<EyeParam>()
    .set_attr<FInferShape>(EyeShape)
    .set_attr<FCompute>(Diagonals<std::less_equal<>>);

}  // namespace requant
