// The regions that the first stage of a Faster R-CNN proposes. Its corners are pixels of the box.

#include "kernel/vision/boxes.h"
#include "operator/vision/box_params.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(ProposalParam);

std::array<float, 2> ProposalParam::AnchorSize(size_t anchor) const {
  const auto stride = static_cast<float>(feature_stride);
  const float ratio = ratios[anchor / scales.size()];
  const float scale = scales[anchor % scales.size()];
  const float width = std::round(std::sqrt(std::floor(stride * stride / ratio)));
  return {width * scale, std::round(width * ratio) * scale};
}

namespace {

using kernel::Box;
using kernel::Detection;

enum ProposalInput { kObjectness, kDeltas, kPictures };

Shapes ProposalShapes(const Node& node, InputShapes& in) {
  const auto& param = node.param<ProposalParam>();
  const auto anchors = static_cast<int64_t>(param.scales.size() * param.ratios.size());
  const Shape scores = in.symbolic(kObjectness, 4);
  if (scores.rank() != 4 || MustDiffer(scores[1], 2 * anchors) || CountElements(scores, 1) == 0) {
    Fail("cls_prob is {}, but must be (batch, {}, height, width)", scores, 2 * anchors);
  }
  in.Expect(kDeltas, {scores[0], 4 * anchors, scores[2], scores[3]});
  in.Expect(kPictures, {scores[0], 3});
  const int64_t regions = MultiplyExtents(scores[0], param.rpn_post_nms_top_n);
  Shapes shapes{{regions, 5}, {regions, 1}};
  shapes.resize(node.num_outputs);
  return shapes;
}

Box Region(const ProposalParam& param, int64_t anchor, float row, float column,
           const std::array<float, 4>& offsets) {
  const auto stride = static_cast<float>(param.feature_stride);
  const auto [width, height] = param.AnchorSize(anchor);
  const float x = (stride - 1) / 2 + column * stride;
  const float y = (stride - 1) / 2 + row * stride;
  const Box box = param.iou_loss ? Box::Around(x, y, width - 1, height - 1)
                                 : kernel::Decode({x, y, width, height}, offsets);
  const auto shift = param.iou_loss ? offsets : std::array{0.5F, 0.5F, -0.5F, -0.5F};
  return {box.left + shift[0], box.top + shift[1], box.right + shift[2], box.bottom + shift[3]};
}

/// One for each anchor of each cell. Those in the padding or too small get the score -1.
void FindRegions(const OpCall& call, int64_t picture, Detection* found) {
  const auto& param = call.node.param<ProposalParam>();
  const Shape& shape = call.in[kObjectness].shape();
  const int64_t anchors = shape[1] / 2;
  const int64_t cells = shape[2] * shape[3];
  const float* scores = call.in[kObjectness].data<float>() + (2 * picture + 1) * anchors * cells;
  const float* info = call.in[kPictures].data<float>() + 3 * picture;
  const float height = info[0];
  const float width = info[1];
  const float least = static_cast<float>(param.rpn_min_size) * info[2];
  const auto stride = static_cast<float>(param.feature_stride);
  for (int64_t index = 0; index < cells * anchors; ++index) {
    const int64_t anchor = index % anchors;
    const int64_t cell = index / anchors;
    const int64_t line = cell / shape[3];
    const auto row = static_cast<float>(line);
    const auto column = static_cast<float>(cell % shape[3]);
    const float* at =
        call.in[kDeltas].data<float>() + 4 * (picture * anchors + anchor) * cells + cell;
    Box box = Region(param, anchor, row, column, {at[0], at[cells], at[2 * cells], at[3 * cells]})
                  .Clipped(width - 1, height - 1);
    const bool small = box.right - box.left + 1 < least || box.bottom - box.top + 1 < least;
    const bool padding = row + 1 > height / stride || column + 1 > width / stride;
    const float grown = small ? least / 2 : 0;
    box = {box.left - grown, box.top - grown, box.right + grown, box.bottom + grown};
    const float score = scores[anchor * cells + cell];
    found[index] = {box, small || padding || std::isnan(score) ? -1 : score, 0, index, true};
  }
}

int64_t RegionCount(const OpCall& call) { return call.in[kObjectness].shape().size(1, 4) / 2; }

void Proposal(const OpCall& call) {
  const auto& param = call.node.param<ProposalParam>();
  const int64_t count = RegionCount(call);
  const int64_t wanted = param.rpn_post_nms_top_n;
  const kernel::Suppression rule{
      param.threshold, param.rpn_pre_nms_top_n > 0 ? param.rpn_pre_nms_top_n : count, wanted, 1};
  auto* found = reinterpret_cast<Detection*>(call.scratch);
  auto* out = call.out[0].data<float>();
  for (int64_t picture = 0; picture < call.in[kObjectness].shape()[0]; ++picture) {
    FindRegions(call, picture, found);
    const Detection* end = std::remove_if(found, found + kernel::Suppress(rule, found, count),
                                          [](const Detection& region) { return !region.kept; });
    for (int64_t index = 0; index < wanted; ++index) {
      const Detection& region = found[index % (end - found)];
      *out++ = static_cast<float>(picture);
      out = std::copy_n(region.box.Corners().begin(), 4, out);
      if (param.output_score) call.out[1].data<float>()[picture * wanted + index] = region.score;
    }
  }
}

void Proposes(Op& op) {
  op.describe("Rows of picture and corners for the best regions. im_info is height, width, scale.")
      .inputs({"cls_prob", "bbox_pred", "im_info"})
      .outputs({"output"},
               [](const Node& node) {
                 return node.param<ProposalParam>().output_score ? Names{"output", "score"}
                                                                 : Names{"output"};
               })
      .params<ProposalParam>()
      .set_attr<FInferShape>(ProposalShapes)
      .set_attr<FInferType>(FloatTypes)
      .set_attr<FResourceRequest>(
          [](const OpCall& call) { return ScratchPieces::BytesFor<Detection>(RegionCount(call)); })
      .family(OfKind(OpKind::kSelection))
      .set_attr<FCompute>(Proposal);
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_Proposal).alias({"Proposal"}).family(Proposes);
REQUANT_REGISTER_OP(_contrib_MultiProposal).alias({"MultiProposal"}).family(Proposes);

}  // namespace requant
