#pragma once

// The attributes of the operators on boxes.

#include "operator/common.h"

namespace requant {

enum BoxFormat { kCorner, kCenter };

inline void DeclareBoxFormat(dmlc::parameter::FieldEntry<int>& field, BoxFormat usual) {
  field.add_enum("corner", kCorner)
      .add_enum("center", kCenter)
      .set_default(usual)
      .describe("A box is two corners, or a centre and a size.");
}

struct BoxNmsParam : dmlc::Parameter<BoxNmsParam> {
  float overlap_thresh;
  float valid_thresh;
  int topk;
  int coord_start;
  int score_index;
  int id_index;
  int background_id;
  bool force_suppress;
  int in_format;
  int out_format;

  DMLC_DECLARE_PARAMETER(BoxNmsParam) {
    DMLC_DECLARE_FIELD(overlap_thresh).set_default(0.5F).describe("A larger IoU suppresses.");
    DMLC_DECLARE_FIELD(valid_thresh).set_default(0).describe("Only larger scores count.");
    DMLC_DECLARE_FIELD(topk).set_default(-1).describe("Only so many of the best count; -1: all.");
    DMLC_DECLARE_FIELD(coord_start).set_default(2).set_lower_bound(0).describe("The box's column.");
    DMLC_DECLARE_FIELD(score_index).set_default(1).set_lower_bound(0).describe("The score's.");
    DMLC_DECLARE_FIELD(id_index).set_default(-1).describe("The class's, or -1 for none.");
    DMLC_DECLARE_FIELD(background_id).set_default(-1).describe("A class that does not count.");
    DMLC_DECLARE_FIELD(force_suppress).set_default(false).describe("Suppresses across classes.");
    DeclareBoxFormat(DMLC_DECLARE_FIELD(in_format), kCorner);
    DeclareBoxFormat(DMLC_DECLARE_FIELD(out_format), kCorner);
  }
};

struct BoxIouParam : dmlc::Parameter<BoxIouParam> {
  int format;

  DMLC_DECLARE_PARAMETER(BoxIouParam) { DeclareBoxFormat(DMLC_DECLARE_FIELD(format), kCorner); }
};

struct BoxDecodeParam : dmlc::Parameter<BoxDecodeParam> {
  float std0;
  float std1;
  float std2;
  float std3;
  float clip;
  int format;

  DMLC_DECLARE_PARAMETER(BoxDecodeParam) {
    DMLC_DECLARE_FIELD(std0).set_default(1).describe("Multiplies the offset of x.");
    DMLC_DECLARE_FIELD(std1).set_default(1).describe("Multiplies the offset of y.");
    DMLC_DECLARE_FIELD(std2).set_default(1).describe("Multiplies the logarithm of the width.");
    DMLC_DECLARE_FIELD(std3).set_default(1).describe("Multiplies the logarithm of the height.");
    DMLC_DECLARE_FIELD(clip).set_default(-1).describe("If positive, caps those logarithms.");
    DeclareBoxFormat(DMLC_DECLARE_FIELD(format), kCenter);
  }
};

struct MultiBoxPriorParam : dmlc::Parameter<MultiBoxPriorParam> {
  std::vector<float> sizes;
  std::vector<float> ratios;
  bool clip;
  std::vector<float> steps;
  std::vector<float> offsets;

  DMLC_DECLARE_PARAMETER(MultiBoxPriorParam) {
    DMLC_DECLARE_FIELD(sizes).set_default({1}).describe("Heights, as shares of the picture's.");
    DMLC_DECLARE_FIELD(ratios).set_default({1}).describe("Of width to height.");
    DMLC_DECLARE_FIELD(clip).set_default(false).describe("Keeps corners within [0, 1].");
    DMLC_DECLARE_FIELD(steps).set_default({-1, -1}).describe("Between cells (y, x); -1: evenly.");
    DMLC_DECLARE_FIELD(offsets).set_default({0.5F, 0.5F}).describe("Of the centres, in steps.");
  }

  /// The width and height of each anchor of a cell, in a square picture.
  std::vector<float> AnchorSizes() const;
};

struct MultiBoxDetectionParam : dmlc::Parameter<MultiBoxDetectionParam> {
  bool clip;
  float threshold;
  float nms_threshold;
  bool force_suppress;
  std::vector<float> variances;
  int nms_topk;

  DMLC_DECLARE_PARAMETER(MultiBoxDetectionParam) {
    DMLC_DECLARE_FIELD(clip).set_default(true).describe("Keeps corners within [0, 1].");
    DMLC_DECLARE_FIELD(threshold).set_default(0.01F).describe("The lowest score that counts.");
    DMLC_DECLARE_FIELD(nms_threshold).set_default(0.5F).describe("The IoU that suppresses.");
    DMLC_DECLARE_FIELD(force_suppress).set_default(false).describe("Suppresses across classes.");
    DMLC_DECLARE_FIELD(variances)
        .set_default({0.1F, 0.1F, 0.2F, 0.2F})
        .describe("They multiply the four offsets.");
    DMLC_DECLARE_FIELD(nms_topk).set_default(-1).describe("So many of the best count; -1: all.");
  }

  bool suppresses() const { return nms_threshold > 0 && nms_threshold <= 1; }
};

struct ProposalParam : dmlc::Parameter<ProposalParam> {
  int rpn_pre_nms_top_n;
  int rpn_post_nms_top_n;
  float threshold;
  int rpn_min_size;
  std::vector<float> scales;
  std::vector<float> ratios;
  int feature_stride;
  bool output_score;
  bool iou_loss;

  DMLC_DECLARE_PARAMETER(ProposalParam) {
    DMLC_DECLARE_FIELD(rpn_pre_nms_top_n).set_default(6000).describe("So many of the best count.");
    DMLC_DECLARE_FIELD(rpn_post_nms_top_n)
        .set_default(300)
        .set_lower_bound(1)
        .describe("Regions for each picture. If fewer are left, they repeat.");
    DMLC_DECLARE_FIELD(threshold).set_default(0.7F).describe("A larger IoU suppresses.");
    DMLC_DECLARE_FIELD(rpn_min_size).set_default(16).describe("Narrower regions come last.");
    DMLC_DECLARE_FIELD(scales).set_default({4, 8, 16, 32}).describe("Anchor sizes, in cells.");
    DMLC_DECLARE_FIELD(ratios).set_default({0.5F, 1, 2}).describe("Of height to width.");
    DMLC_DECLARE_FIELD(feature_stride)
        .set_default(16)
        .set_lower_bound(1)
        .describe("Pixels a cell.");
    DMLC_DECLARE_FIELD(output_score).set_default(false).describe("Also gives the scores.");
    DMLC_DECLARE_FIELD(iou_loss).set_default(false).describe("Offsets are added to the corners.");
  }

  /// The width and height of one of a cell's anchors, in pixels.
  std::array<float, 2> AnchorSize(size_t anchor) const;
};

}  // namespace requant
