#pragma once

// Boxes in an ONNX graph, and their sorting and suppression at fixed sizes.

#include <cmath>

#include "interop/onnx/export/expression.h"
#include "operator/vision/box_params.h"

namespace requant::onnx {

/// Two corners, each with x and y on the last axis.
struct Boxes {
  Expression first;
  Expression last;

  static Boxes Around(const Expression& centre, const Expression& size) {
    const Expression half = size / 2;
    return {centre - half, centre + half};
  }
  static Boxes Read(const Expression& values, int format = kCorner) {
    const Boxes halves{values.Columns(0, 2), values.Columns(2, 2)};
    return format == kCenter ? Around(halves.first, halves.last) : halves;
  }

  Expression Centred() const { return ((first + last) / 2).Beside(last - first); }
  Expression Corners(bool clipped = false) const {
    const Expression corners = first.Beside(last);
    return clipped ? corners.Apply("Min", 1).Apply("Max", 0) : corners;
  }
};

/// Rows of (batch, count, columns), and for each as (batch, count, 1) whether it counts.
struct Rows {
  Expression values;
  Value counts;
};

/// The `most` rows that count and have the largest keys, best first. Ties keep their order.
inline Rows Best(Translation& t, const Rows& rows, const Value& keys, int64_t most = INT64_MAX) {
  const Value count = t.Emit("Min", {t.Extent(rows.values, 1), t.List({most})});
  const Value masked = t.Emit("Where", {rows.counts, keys, t.Scalar(-INFINITY)});
  const Value order = t.EmitMany(2, "TopK", {masked, count}, {{"axis", int64_t{1}}})[1];
  const auto sorted = [&](const Value& value) {
    return t.Emit("GatherND", {value, order}, {{"batch_dims", int64_t{1}}});
  };
  return {{t, sorted(rows.values)}, sorted(rows.counts)};
}

inline Expression Blanked(Translation& t, const Value& counts, const Value& values) {
  return {t, t.Emit("Where", {counts, values, t.Scalar(-1)})};
}

/// The rows that count, and then rows of -1.
inline Expression Compacted(Translation& t, const Rows& rows) {
  const Rows sorted = Best(t, rows, t.Scalar(0));
  return Blanked(t, sorted.counts, sorted.values);
}

/// Which of the sorted rows are left. Only those with the same label, if any, suppress each other.
inline Value Survivors(Translation& t, const Value& counts, const Boxes& boxes,
                       const std::optional<Value>& labels, float threshold) {
  const Value count = t.Extent(counts, 1);
  const Value ranks = (Counting(t, count) + 1).Apply("Neg");
  Value eligible = t.Transpose(counts, {0, 2, 1});
  if (labels) {
    const Value whole = t.Cast(t.Transpose(*labels, {0, 2, 1}), DType::kInt64);
    const Value seen = t.Emit("Mul", {whole, t.Cast(eligible, DType::kInt64)});
    const Value one = t.Scalar(1, DType::kInt64);
    const Value end = t.Emit("Add", {t.Reduce("ReduceMax", seen, {}, false), one});
    const Value classes =
        t.Unsqueeze(t.Emit("Range", {t.Reduce("ReduceMin", seen, {}, false), end, one}), {1});
    eligible = t.Emit("And", {eligible, t.Emit("Equal", {whole, classes})});
  }
  // ONNX would turn a box that is inside out, where MXNet gives it no area.
  const Value corners = boxes.first.Beside(boxes.last.Apply("Max", boxes.first));
  const Value chosen = t.Emit(
      "NonMaxSuppression", {corners, t.Emit("Where", {eligible, ranks, t.Scalar(-INFINITY)}), count,
                            t.Scalar(std::clamp(threshold, 0.0F, 1.0F)), t.Scalar(-0x1p100)});
  const Value places = t.Emit("Gather", {chosen, t.List({0, 2})}, {{"axis", int64_t{1}}});
  const Value none = t.Emit("Expand", {t.Scalar(0), t.Extents(counts)});
  const Value ones = t.Emit("Expand", {t.Scalar(1), t.Extents(t.Slice(places, 1, 0, 1))});
  return t.Cast(t.Emit("ScatterND", {none, places, ones}), DType::kBool);
}

}  // namespace requant::onnx
