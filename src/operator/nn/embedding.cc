// Embedding, float and quantized.

#include <cstring>

#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct EmbeddingParam : dmlc::Parameter<EmbeddingParam> {
  int input_dim;
  int output_dim;

  DMLC_DECLARE_PARAMETER(EmbeddingParam) {
    DMLC_DECLARE_FIELD(input_dim).set_lower_bound(1).describe("The number of rows.");
    DMLC_DECLARE_FIELD(output_dim).set_lower_bound(1).describe("The length of a row.");
  }
};
REQUANT_REGISTER_PARAMETER(EmbeddingParam);

Shape EmbeddedShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<EmbeddingParam>();
  Shape shape = in.symbolic(0);
  in.Expect(1, {param.input_dim, param.output_dim});
  shape.push_back(param.output_dim);
  return shape;
}

/// Copies the row of `table` for each index.
void Gather(const int64_t* rows, int64_t count, const Tensor& table, const Tensor& out) {
  const int64_t last_row = table.shape()[0] - 1;
  const size_t row_bytes = table.shape()[1] * SizeOf(table.dtype());
  ParallelFor(count, GrainFor(table.shape()[1]), [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      std::memcpy(static_cast<std::byte*>(out.raw()) + i * row_bytes,
                  static_cast<const std::byte*>(table.raw()) +
                      std::clamp<int64_t>(rows[i], 0, last_row) * row_bytes,
                  row_bytes);
    }
  });
}

/// Takes rows of the first `tables` inputs after the indices.
void Embed(const OpCall& call, int tables) {
  const int64_t count = call.in[0].size();
  auto* rows = ScratchPieces(call.scratch).Take<int64_t>(count);
  ConvertElements(call.in[0].raw(), call.in[0].dtype(), rows, DType::kInt64, count);
  for (int table = 0; table < tables; ++table)
    Gather(rows, count, call.in[1 + table], call.out[table]);
}

Shapes QuantizedShapes(const Node& node, InputShapes& in) {
  const Shape shape = EmbeddedShape(node, in);
  if (!in.known(2) || in[2].size() == 1) {
    ExpectOneRange(in, 2);
    return WithRange(shape);
  }
  for (const int end : {2, 3}) in.Expect(end, {in[1][0], 1});
  Shape range = in.symbolic(0);
  range.push_back(1);
  return WithRange(shape, range);
}

bool PassOneRange(const OpCall& call) { return call.in[2].size() == 1 && PassRange(call); }

void TakesRows(Op& op) {
  op.params<EmbeddingParam>()
      .ignore_attrs({"dtype", "sparse_grad"})
      .set_attr<FResourceRequest>(
          [](const OpCall& call) { return ScratchPieces::BytesFor<int64_t>(call.in[0].size()); });
}

}  // namespace

REQUANT_REGISTER_OP(Embedding)
    .describe(
        "Takes a row of the weight for each index. As in MXNet, an index outside takes the nearest "
        "row.")
    .inputs({"data", "weight"})
    .family(TakesRows)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      return Shapes{EmbeddedShape(node, in)};
    })
    .set_attr<FInferType>([](const Node&, const DTypes& in) { return DTypes{in[1]}; })
    .set_attr<FCompute>([](const OpCall& call) { Embed(call, 1); })
    .set_attr<FInputUse>(OnInput(0, InputUse::kIndices))
    .family(QuantizedAs("_contrib_quantized_embedding"))
    .family(QuantizedByRowsAs("_contrib_quantized_embedding"));

REQUANT_REGISTER_OP(_contrib_quantized_embedding)
    .describe("Embedding with an 8-bit weight. Its range, or that of each row, is handed on.")
    .inputs({"data", "weight", "min_weight", "max_weight"})
    .family(TakesRows)
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>(QuantizedShapes)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireQuantized(node, in, 1, 2, kByteTypes);
      return WithRange(in[1]);
    })
    .set_attr<FQuantized>(QuantizedFrom::kCodes)
    .set_attr<FInferRange>(PassOneRange)
    .set_attr<FCompute>([](const OpCall& call) { Embed(call, PassOneRange(call) ? 1 : 3); })
    .set_attr<FQuantizedInput>([](const Node&, int input) {
      QuantizedInput form{/*stays_float=*/input == 0};
      if (input == 1) form.by_rows = Attrs{{"out_type", "int8"}};
      return form;
    });

}  // namespace requant
