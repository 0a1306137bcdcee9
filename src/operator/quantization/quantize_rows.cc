#include "operator/quantization/quantize_rows.h"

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

Shapes AffineRowsShapes(const Node& node, InputShapes& in) {
  if (!RoundsLastAxis(node)) Fail("a row must be the last axis. Leave out axis and by_pixel");
  const int64_t length = in.symbolic(0)[ResolveAxis(-1, in.symbolic(0))];
  in.Expect(1, {length});
  in.Expect(2, {length});
  return QuantizeRowsShapes(node, in);
}

DTypes QuantizeRowsTypes(const Node& node, const DTypes& in) {
  FloatTypes(node, in);
  return WithRange(static_cast<DType>(node.param<QuantizeRowsParam>().out_type));
}

void QuantizeRows(const OpCall& call) {
  const Quantized out = Quantized::Out(call);
  const int64_t rows = out.min.size();
  const int64_t cols = rows > 0 ? out.data.size() / rows : 0;
  ParallelFor(rows, GrainFor(cols), [&](int64_t begin, int64_t end, int) {
    float* min = out.min.data<float>();
    float* max = out.max.data<float>();
    kernel::RowRounding work{call.in[0].data<float>() + begin * cols,
                             end - begin,
                             cols,
                             out.data.dtype(),
                             static_cast<std::byte*>(out.data.raw()) + begin * cols,
                             min + begin,
                             max + begin};
    if (call.in.size() > 1) {
      work.scale = call.in[1].data<float>();
      work.shift = call.in[2].data<float>();
    }
    kernel::QuantizeRows(work);
    // A signed type's range is written symmetric.
    for (int64_t row = begin; row < end && out.data.dtype() != DType::kUint8; ++row) {
      out.SetRange({min[row], max[row]}, row);
    }
  });
}

}  // namespace

bool RoundsLastAxis(const Node& node) {
  const auto& param = node.param<QuantizeRowsParam>();
  return param.axis == -1 && !param.by_pixel;
}

REQUANT_REGISTER_OP(_requant_quantize_rows)
    .describe("Rounds each row of float data to 8 bits, in the range of its own extremes.")
    .params<QuantizeRowsParam>()
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>(QuantizeRowsShapes)
    .set_attr<FInferType>(QuantizeRowsTypes)
    .set_attr<FQuantized>(QuantizedFrom::kFloats)
    .set_attr<FRangeSource>(Constantly(RangeSource::kRows))
    .set_attr<FChannelsLast>([](const Node& node) {
      return node.param<QuantizeRowsParam>().by_pixel ? std::vector{0} : std::vector<int>();
    })
    .set_attr<FCompute>(QuantizeRows);

REQUANT_REGISTER_OP(_requant_fused_quantize_rows)
    .describe("Scales and shifts each column, and then rounds as _requant_quantize_rows does.")
    .inputs({"data", "scale", "shift"})
    .params<QuantizeRowsParam>()
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>(AffineRowsShapes)
    .set_attr<FInferType>(QuantizeRowsTypes)
    .set_attr<FQuantized>(QuantizedFrom::kFloats)
    .set_attr<FRangeSource>(Constantly(RangeSource::kRows))
    .set_attr<FCompute>(QuantizeRows);

}  // namespace requant
