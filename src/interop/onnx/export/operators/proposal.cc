// The region proposals of a Faster R-CNN.

#include "interop/onnx/export/operators/detections.h"

namespace requant::onnx {
namespace {

/// Rows of corners and score, one for each anchor of each cell.
Expression ProposedRegions(Translation& t, const ProposalParam& param) {
  const auto anchors = static_cast<int64_t>(param.scales.size() * param.ratios.size());
  // Until the end, values have the axes (batch, height, width, anchors, columns).
  const auto by_anchor = [&](const Value& maps) {
    return Expression(t, t.Reshape(t.Transpose(maps, {0, 2, 3, 1}), {0, 0, 0, anchors, -1}));
  };
  std::vector<float> pairs;
  for (int64_t anchor = 0; anchor < anchors; ++anchor) {
    for (const float side : param.AnchorSize(anchor)) pairs.push_back(side);
  }
  const Expression sizes{t, t.Reshape(Expression::Of(t, pairs), {-1, 2})};
  const Expression cells{t, t.Unsqueeze(PixelPlaces(t, t.Extents(t.input(0), 2)), {2})};
  const Expression centres = cells * param.feature_stride + (param.feature_stride - 1) / 2.0;
  const Boxes offsets = Boxes::Read(by_anchor(t.input(1)));
  Boxes boxes = param.iou_loss ? Boxes::Around(centres, sizes - 1)
                               : Boxes::Around(offsets.first * sizes + centres,
                                               offsets.last.Apply("Exp") * sizes - 1);
  if (param.iou_loss) boxes = {boxes.first + offsets.first, boxes.last + offsets.last};

  const Expression info{t, t.Unsqueeze(t.input(2), {1, 2, 3})};
  const Expression picture = info.Columns(1).Beside(info.Columns(0));
  const auto clipped = [&](const Expression& corner) {
    return corner.Apply("Min", picture - 1).Apply("Max", 0);
  };
  const auto on_either_axis = [](const Expression& flags) {
    return flags.Columns(0).Apply("Or", flags.Columns(1));
  };
  boxes = {clipped(boxes.first), clipped(boxes.last)};
  const Expression least = info.Columns(2) * param.rpn_min_size;
  const Expression small = on_either_axis((boxes.last - boxes.first + 1).Apply("Less", least));
  const Value padding =
      on_either_axis((cells + 1).Apply("Greater", picture / param.feature_stride));
  const Value grown = least / 2 * t.Cast(small, DType::kFloat32);
  const Value scores = Blanked(t, small.Apply("Or", padding).Apply("Not"),
                               by_anchor(t.Slice(t.input(0), 1, anchors)));
  return {t,
          t.Reshape((boxes.first - grown).Beside(boxes.last + grown).Beside(scores), {0, -1, 5})};
}

Values Proposal(Translation& t) {
  const auto& param = t.node.param<ProposalParam>();
  const Expression all = ProposedRegions(t, param);
  const Expression scores = all.Columns(4);
  const auto [rows, counts] =
      Best(t, {all, scores.Apply("Equal", scores)}, scores,
           param.rpn_pre_nms_top_n > 0 ? param.rpn_pre_nms_top_n : INT64_MAX);
  const Boxes pixels = Boxes::Read(rows);
  const Value kept = Survivors(t, counts, {pixels.first, pixels.last + 1}, {}, param.threshold);

  // Too few regions repeat.
  const Value count = t.Reduce("ReduceSum", t.Cast(kept, DType::kInt64), {1}, true);
  const Value wanted = t.Unsqueeze(Counting(t, t.List({param.rpn_post_nms_top_n})), {1});
  const Value order = t.Emit("Mod", {t.Cast(wanted, DType::kInt64), count});
  const Expression chosen{
      t, t.Emit("GatherND", {Compacted(t, {rows, kept}), order}, {{"batch_dims", int64_t{1}}})};
  const Value numbers = t.Unsqueeze(Counting(t, t.Extent(all, 0)), {1, 2});
  const Expression pictures{t, t.Emit("Expand", {numbers, t.Extents(order)})};
  Values outputs{t.Reshape(pictures.Beside(chosen.Columns(0, 4)), {-1, 5})};
  if (param.output_score) outputs.push_back(t.Reshape(chosen.Columns(4), {-1, 1}));
  return outputs;
}

}  // namespace

REQUANT_EXPORT({"_contrib_Proposal", Proposal}, {"_contrib_MultiProposal", Proposal});

}  // namespace requant::onnx
