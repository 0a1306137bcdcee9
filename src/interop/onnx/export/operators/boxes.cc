// Anchors, boxes and their suppression. Results keep MXNet's fixed sizes and its padding of -1.

#include <cmath>

#include "interop/onnx/export/operators/detections.h"

namespace requant::onnx {
namespace {

Expression Area(const Expression& size) { return size.Columns(0) * size.Columns(1); }

/// The anchors are centres and sizes.
Boxes Decode(const Expression& anchors, const Expression& shifts, const Expression& growth) {
  const Expression size = anchors.Columns(2, 2);
  return Boxes::Around(shifts * size + anchors.Columns(0, 2), growth.Apply("Exp") * size);
}

Values BoxNms(Translation& t) {
  const auto& param = t.node.param<BoxNmsParam>();
  if (param.topk == 0) return {t.Emit("Identity", t.inputs())};
  const Value shape = t.Join({t.List({-1}), t.Extents(t.input(0), -2)});
  const Expression all{t, t.Emit("Reshape", {t.input(0), shape})};
  const Expression scores = all.Columns(param.score_index);
  Expression valid = scores.Apply("Greater", param.valid_thresh);
  if (param.id_index >= 0) {
    const Expression background = all.Columns(param.id_index).Apply("Equal", param.background_id);
    valid = valid.Apply("And", background.Apply("Not"));
  }
  auto [rows, counts] = Best(t, {all, valid}, scores, param.topk < 0 ? INT64_MAX : param.topk);
  const Expression given = rows.Columns(param.coord_start, 4);
  const Boxes boxes = Boxes::Read(given, param.in_format);
  std::optional<Value> labels;
  if (param.id_index >= 0 && !param.force_suppress) labels = rows.Columns(param.id_index);
  counts = Survivors(t, counts, boxes, labels, param.overlap_thresh);
  if (param.in_format != param.out_format) {
    const Value converted =
        t.Emit("Where", {given.Columns(0).Apply("Less", 0), given,
                         param.out_format == kCenter ? boxes.Centred() : boxes.Corners()});
    rows = rows.Columns(0, param.coord_start)
               .Beside(converted)
               .Beside(t.Slice(rows, -1, param.coord_start + 4));
  }
  const Value missing = t.Emit("Sub", {t.Extents(all), t.Extents(rows)});
  const Value padded = t.Emit(
      "Pad", {Compacted(t, {rows, counts}), t.Join({t.List({0, 0, 0}), missing}), t.Scalar(-1)});
  return {t.Emit("Reshape", {padded, t.Extents(t.input(0))})};
}

Values MultiBoxDetection(Translation& t) {
  const auto& param = t.node.param<MultiBoxDetectionParam>();
  const Value shares = t.Transpose(t.Slice(t.input(0), 1, 1), {0, 2, 1});
  const Expression scores{t, t.Reduce("ReduceMax", shares, {2}, true)};
  const Value best = t.Emit("ArgMax", {shares}, {{"axis", int64_t{2}}});
  const Expression offsets =
      Expression(t, t.Reshape(t.input(1), {0, -1, 4})) * Expression::Of(t, param.variances);
  const Boxes boxes =
      Decode(Boxes::Read({t, t.input(2)}).Centred(), offsets.Columns(0, 2), offsets.Columns(2, 2));
  const Rows all{
      Expression(t, t.Cast(best, DType::kFloat32)).Beside(scores).Beside(boxes.Corners(param.clip)),
      scores.Apply("GreaterOrEqual", param.threshold)};
  const Expression unsorted = Compacted(t, all);
  if (!param.suppresses()) return {unsorted};

  const int64_t most = param.nms_topk > 0 ? param.nms_topk : INT64_MAX;
  const auto [rows, counts] = Best(t, all, scores, most);
  std::optional<Value> labels;
  if (!param.force_suppress) labels = rows.Columns(0);
  const Value kept = Survivors(t, counts, Boxes::Read(rows.Columns(2, 4)), labels,
                               std::nextafter(param.nms_threshold, 0.0F));
  const Value sorted =
      Blanked(t, kept, rows.Columns(0)).Beside(Blanked(t, counts, rows.Columns(1, 5)));
  if (param.nms_topk <= 0) return {sorted};
  // Past the best, the rows stay as they were before the sort, but lose their class.
  const Expression rest{t, t.Slice(unsorted, 1, most)};
  const Value classless = rest.Columns(0).Apply("Min", -1).Beside(rest.Columns(1, 5));
  return {t.Emit("Concat", {sorted, classless}, {{"axis", int64_t{1}}})};
}

Values MultiBoxPrior(Translation& t) {
  const auto& param = t.node.param<MultiBoxPriorParam>();
  const Expression square{t, t.Reshape(Expression::Of(t, param.AnchorSizes()), {-1, 2})};
  const Value extents = t.Extents(t.input(0), 2, 4);
  const Expression cells = WidthAndHeight(t, extents);
  const Expression given = Expression::Of(t, {param.steps[1], param.steps[0]});
  const Value steps =
      t.Emit("Where", {given.Apply("Greater", 0), given, cells.Apply("Reciprocal")});
  const Value centres =
      (PixelPlaces(t, extents) + Expression::Of(t, {param.offsets[1], param.offsets[0]})) * steps;
  const Boxes boxes =
      Boxes::Around({t, t.Unsqueeze(centres, {2})}, square * (cells.Columns(1) / cells));
  return {t.Reshape(boxes.Corners(param.clip), {1, -1, 4})};
}

Values BoxDecode(Translation& t) {
  const auto& param = t.node.param<BoxDecodeParam>();
  const Expression offsets =
      Expression::Of(t, {param.std0, param.std1, param.std2, param.std3}) * t.input(0);
  const Expression anchors{t, t.Slice(t.input(1), 0, 0, 1)};
  const Expression growth = offsets.Columns(2, 2);
  return {Decode(param.format == kCorner ? Boxes::Read(anchors).Centred() : anchors,
                 offsets.Columns(0, 2), param.clip > 0 ? growth.Apply("Min", param.clip) : growth)
              .Corners()};
}

Values BoxIou(Translation& t) {
  const int format = t.node.param<BoxIouParam>().format;
  const Boxes a = Boxes::Read({t, t.Reshape(t.input(0), {-1, 1, 4})}, format);
  const Boxes b = Boxes::Read({t, t.Reshape(t.input(1), {1, -1, 4})}, format);
  const Expression shared =
      Area((a.last.Apply("Min", b.last) - a.first.Apply("Max", b.first)).Apply("Relu"));
  const Value ratio = shared / (Area(a.last - a.first) + Area(b.last - b.first) - shared);
  const Value shape = t.Join({t.Extents(t.input(0), 0, -1), t.Extents(t.input(1), 0, -1)});
  return {t.Emit("Reshape", {t.Emit("Where", {shared.Apply("Greater", 0), ratio, shared}), shape})};
}

/// The padding is left out, since all that reads the rows cuts them to their count.
Values SelectBoxes(Translation& t) {
  const Value chosen = t.Emit("NonMaxSuppression", t.inputs(),
                              {{"center_point_box", int64_t{t.Text("format") == "center"}}});
  return {chosen, t.Extent(chosen, 0)};
}

}  // namespace

REQUANT_EXPORT({"_contrib_box_nms", BoxNms}, {"_contrib_box_decode", BoxDecode},
               {"_contrib_box_iou", BoxIou}, {"_contrib_MultiBoxPrior", MultiBoxPrior},
               {"_contrib_MultiBoxDetection", MultiBoxDetection},
               {"_requant_select_boxes", SelectBoxes});

}  // namespace requant::onnx
