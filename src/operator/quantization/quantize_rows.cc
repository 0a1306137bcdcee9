#include "kernel/elementwise/rows.h"
#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct QuantizeRowsParam : dmlc::Parameter<QuantizeRowsParam> {
  int axis;
  bool by_pixel;
  int out_type;

  DMLC_DECLARE_PARAMETER(QuantizeRowsParam) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("A row is the axes from this one on.");
    DMLC_DECLARE_FIELD(by_pixel).set_default(false).describe(
        "A row is only axis 1: the channels of one pixel.");
    DMLC_DECLARE_FIELD(out_type)
        .add_enum("int8", static_cast<int>(DType::kInt8))
        .add_enum("uint8", static_cast<int>(DType::kUint8))
        .set_default(static_cast<int>(DType::kUint8))
        .describe("The type of the result.");
  }
};
REQUANT_REGISTER_PARAMETER(QuantizeRowsParam);

Shapes QuantizeRowsShapes(const Node& node, InputShapes& in) {
  const int axis = node.param<QuantizeRowsParam>().axis;
  Shape range = in.symbolic(0);
  if (node.param<QuantizeRowsParam>().by_pixel) {
    range[ResolveAxis(1, range)] = 1;
    return WithRange(in.symbolic(0), range);
  }
  std::fill(range.begin() + (axis == range.rank() ? axis : ResolveAxis(axis, range)), range.end(),
            1);
  return WithRange(in.symbolic(0), range);
}

void QuantizeRows(const OpCall& call) {
  const Quantized out = Quantized::Out(call);
  const int64_t rows = out.min.size();
  const int64_t cols = rows > 0 ? out.data.size() / rows : 0;
  ParallelFor(rows, GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    float* min = out.min.data<float>();
    float* max = out.max.data<float>();
    kernel::QuantizeRows({call.in[0].data<float>() + begin * cols, end - begin, cols,
                          out.data.dtype(), static_cast<std::byte*>(out.data.raw()) + begin * cols,
                          min + begin, max + begin});
    // A signed type's range is written symmetric.
    for (int64_t row = begin; row < end && out.data.dtype() != DType::kUint8; ++row) {
      out.SetRange({min[row], max[row]}, row);
    }
  });
}

}  // namespace

REQUANT_REGISTER_OP(_requant_quantize_rows)
    .describe("Rounds each row of float data to 8 bits, in the range of its own extremes.")
    .params<QuantizeRowsParam>()
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>(QuantizeRowsShapes)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      FloatTypes(node, in);
      return WithRange(static_cast<DType>(node.param<QuantizeRowsParam>().out_type));
    })
    .set_attr<FQuantized>(QuantizedFrom::kFloats)
    .set_attr<FRangeSource>(Constantly(RangeSource::kRows))
    .set_attr<FChannelsLast>([](const Node& node) {
      return node.param<QuantizeRowsParam>().by_pixel ? std::vector{0} : std::vector<int>();
    })
    .set_attr<FCompute>(QuantizeRows);

}  // namespace requant
