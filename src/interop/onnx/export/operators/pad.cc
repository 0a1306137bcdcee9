// Operators that add borders. ONNX lists all widths before, and then all after.

#include "operator/tensor/pad.h"

#include "interop/onnx/export/operators/positions.h"

namespace requant::onnx {
namespace {

/// Pad has no mode symmetric, and wrap only in later opsets.
Value PadPeriodically(Translation& t, const Value& pads, bool mirrors) {
  const int rank = t.rank(0);
  const Value zero = Whole(t, 0);
  const Value widths = t.Emit("Max", {pads, zero});
  Value padded = t.Emit("Pad", {t.input(0), t.Emit("Min", {pads, zero})});
  for (int axis = 0; axis < rank; ++axis) {
    const Value extent = ExtentOf(t, padded, axis);
    const Value first = t.Emit("Neg", {Gather(t, widths, Whole(t, axis))});
    const Value stop = t.Emit("Add", {extent, Gather(t, widths, Whole(t, rank + axis))});
    const Value period = mirrors ? t.Emit("Add", {extent, extent}) : extent;
    Value sources = t.Emit("Mod", {t.Emit("Range", {first, stop, Whole(t, 1)}), period});
    if (mirrors) {
      const Value last = t.Emit("Sub", {period, Whole(t, 1)});
      sources = t.Emit("Min", {sources, t.Emit("Sub", {last, sources})});
    }
    padded = Gather(t, padded, sources, axis);
  }
  return padded;
}

Values PadBy(Translation& t, const Value& pads) {
  const std::string mode = t.Text("mode");
  if (mode == "symmetric" || mode == "wrap") return {PadPeriodically(t, pads, mode == "symmetric")};
  Values inputs{t.input(0), pads};
  const bool is_plural = t.node.attrs.count("constant_values") != 0;
  const double value = t.Double(is_plural ? "constant_values" : "constant_value");
  if (t.node.inputs.size() > 3) {
    inputs.push_back(t.input(3));
  } else if (value != 0) {
    inputs.push_back(t.Scalar(value, t.type(0)));
  }
  return {t.Emit("Pad", inputs, {{"mode", mode}})};
}

Values Pad(Translation& t) {
  const Ints widths = PadWidthsOf(t.node);
  const size_t rank = widths.size() / 2;
  Ints pads(2 * rank);
  for (size_t i = 0; i < pads.size(); ++i) pads[i % 2 * rank + i / 2] = widths[i];
  return PadBy(t, t.List(pads));
}

/// From widths for the axes in the third input to widths for all.
Value ForAllAxes(Translation& t, const Value& pads) {
  if (IsLeftOut(t, 2)) return pads;
  const Value rank = t.Emit("Size", {t.Extents(t.input(0))});
  const Value axes = t.Emit("Mod", {t.InputAs(2, DType::kInt64), rank});
  const Value count = t.Unsqueeze(t.Emit("Add", {rank, rank}), {0});
  return t.Emit("ScatterElements", {t.Emit("Expand", {Whole(t, 0), count}),
                                    t.Join({axes, t.Emit("Add", {axes, rank})}), pads});
}

Values DynamicPad(Translation& t) { return PadBy(t, ForAllAxes(t, t.input(1))); }

Values CenterCropPad(Translation& t) {
  const Value all = t.Extents(t.input(0));
  const Value extents = IsLeftOut(t, 2) ? all : Gather(t, all, t.input(2));
  const Value growth = t.Emit("Sub", {t.InputAs(1, DType::kInt64), extents});
  const Value before = t.Emit("Div", {growth, Whole(t, 2)});
  return PadBy(t, ForAllAxes(t, t.Join({before, t.Emit("Sub", {growth, before})})));
}

}  // namespace

REQUANT_EXPORT({"Pad", Pad}, {"_npi_pad", Pad}, {"_requant_dynamic_pad", DynamicPad},
               {"_requant_center_crop_pad", CenterCropPad});

}  // namespace requant::onnx
