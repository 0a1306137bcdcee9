// Operators that find the elements that are not zero, and whose sizes so depend on data.

#include "operator/indexing/rows.h"

namespace requant {
namespace {

struct MaskParam : dmlc::Parameter<MaskParam> {
  int axis;

  DMLC_DECLARE_PARAMETER(MaskParam) {
    DMLC_DECLARE_FIELD(axis).set_default(0).describe("The axis along which the mask runs.");
  }
};
REQUANT_REGISTER_PARAMETER(MaskParam);

/// Calls `visit(its number, its offset)` for each such element in turn, and returns their count.
template <class Visit>
int64_t ForEachNonzero(const Tensor& tensor, const Visit& visit) {
  constexpr int64_t kChunk = 256;
  std::array<uint8_t, kChunk> flags;
  int64_t found = 0;
  for (int64_t done = 0, size = tensor.size(); done < size; done += kChunk) {
    const int64_t length = std::min(kChunk, size - done);
    ConvertElements(ElementAt(tensor, done), tensor.dtype(), flags.data(), DType::kBool, length);
    for (int64_t i = 0; i < length; ++i) {
      if (flags[i] != 0) visit(found++, done + i);
    }
  }
  return found;
}

/// Open unless the input's elements are known.
int64_t CountNonzero(const InputShapes& in, int input) {
  const Tensor* tensor = in.optional_value(input);
  return tensor != nullptr ? ForEachNonzero(*tensor, [](int64_t, int64_t) {}) : kUnknownExtent;
}

/// The index of the n-th on axis a goes to n * `next_found` + a * `next_axis`.
int64_t ListNonzero(const OpCall& call, int64_t next_found, int64_t next_axis) {
  const Shape& data = call.in[0].shape();
  auto* out = call.out[0].data<int64_t>();
  Fill(call.out[0], 0);
  return ForEachNonzero(call.in[0], [&](int64_t found, int64_t offset) {
    for (int axis = data.rank() - 1; axis >= 0; offset /= data[axis--]) {
      out[found * next_found + axis * next_axis] = offset % data[axis];
    }
  });
}

Shapes MaskedShape(const Node& node, InputShapes& in) {
  Shape shape = in.symbolic(0);
  int64_t& extent = shape[ResolveAxis(node.param<MaskParam>().axis, shape)];
  in.Expect(1, {extent});
  extent = CountNonzero(in, 1);
  return {shape};
}

void BooleanMask(const OpCall& call) {
  const Shape& data = call.in[0].shape();
  auto* indices = ScratchPieces(call.scratch).Take<int64_t>(call.in[1].size());
  const int64_t count =
      ForEachNonzero(call.in[1], [&](int64_t found, int64_t offset) { indices[found] = offset; });
  const int axis = ResolveAxis(call.node.param<MaskParam>().axis, data);
  GatherRows(call.in[0], SlicesAt(data, axis, indices, count, kRaise), call.out[0]);
}

void GivesIndices(Op& op) {
  op.family(OfKind(OpKind::kSelection))
      .set_attr<FInputUse>(OnEveryInput(InputUse::kIndices))
      .set_attr<FInferType>(
          [](const Node& node, const DTypes&) { return DTypes(node.num_outputs, DType::kInt64); });
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_boolean_mask)
    .describe("Keeps the slices across an axis for which the mask is not zero.")
    .alias({"_npi_boolean_mask"})
    .inputs({"data", "index"})
    .params<MaskParam>()
    .family(Indexes)
    .set_attr<FInferShape>(MaskedShape)
    .family(OfKind(OpKind::kSelection))
    .set_attr<FCompute>(BooleanMask);

REQUANT_REGISTER_OP(_npx_nonzero)
    .describe("A row of indices for each element that is not zero.")
    .alias({"_npi_nonzero"})
    .family(GivesIndices)
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      return Shapes{{CountNonzero(in, 0), std::max(in.symbolic(0).rank(), 1)}};
    })
    .set_attr<FCompute>([](const OpCall& call) { ListNonzero(call, call.out[0].shape()[1], 1); });

REQUANT_REGISTER_OP(_requant_padded_nonzero)
    .describe("A column of indices for each element that is not zero, then zeros; and the count.")
    .outputs({"output", "count"})
    .family(GivesIndices)
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      if (!in.known(0)) return Shapes{{kUnknownExtent, kUnknownExtent}, {1}};
      return Shapes{{in.symbolic(0).rank(), CountElements(in.symbolic(0))}, {1}};
    })
    .set_attr<FCompute>([](const OpCall& call) {
      *call.out[1].data<int64_t>() = ListNonzero(call, 1, call.in[0].size());
    });

}  // namespace requant
