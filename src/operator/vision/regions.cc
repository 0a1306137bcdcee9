// Operators that pool regions of interest to one size.

#include "kernel/vision/regions.h"

#include "operator/vision/region_params.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(RegionParam);
REQUANT_REGISTER_PARAMETER(AlignParam);

namespace {

struct PartsParam : dmlc::Parameter<PartsParam> {
  int output_dim;
  int group_size;

  DMLC_DECLARE_PARAMETER(PartsParam) {
    DMLC_DECLARE_FIELD(output_dim).set_lower_bound(1).describe("Output channels.");
    DMLC_DECLARE_FIELD(group_size)
        .set_default(0)
        .set_lower_bound(0)
        .describe("Parts along each side, each with channels of its own. 0: pooled_size.");
  }
};
REQUANT_REGISTER_PARAMETER(PartsParam);

int64_t PartsOf(const Node& node) {
  const int parts = node.param<PartsParam>().group_size;
  return parts > 0 ? parts : node.param<RegionParam>().pooled_size[0];
}

Shapes RegionShapes(const Node& node, InputShapes& in) {
  const Shape data = in.symbolic(0, 4);
  const Shape rois = in.symbolic(1, 2);
  if (data.rank() != 4 || CountElements(data, 1) == 0) {
    Fail("data is {}, but must be (batch, channels, height, width)", data);
  }
  if (MustDiffer(rois, {kUnknownExtent, 5})) Fail("rois is {}, but must be (regions, 5)", rois);
  const auto* parts = node.find_param<PartsParam>();
  const Shape& size = node.param<RegionParam>().pooled_size;
  if (size.rank() != (parts != nullptr ? 1 : 2) || size[0] < 1 || size.back() < 1) {
    Fail("pooled_size is {}, but needs {} positive value(s)", size, parts != nullptr ? 1 : 2);
  }
  const auto* align = node.find_param<AlignParam>();
  int64_t sets = align != nullptr && align->position_sensitive ? size.size() : 1;
  if (parts != nullptr) sets = Shape{PartsOf(node), PartsOf(node)}.size();
  const int64_t channels = DivideExtent(data[1], sets);
  if (LeavesRemainder(data[1], sets) ||
      (parts != nullptr && MustDiffer(channels, parts->output_dim))) {
    Fail("data is {}, but needs {} channels for each one of the result", data, sets);
  }
  return {{rois[0], channels, size[0], size.back()}};
}

float ScaleOf(const OpCall& call) { return call.node.param<RegionParam>().spatial_scale; }

template <bool kTakesMax>
void Align(const OpCall& call) {
  const auto& param = call.node.param<AlignParam>();
  if (kTakesMax && param.position_sensitive) Fail("position_sensitive must be false");
  kernel::AlignRegions(
      {ScaleOf(call), param.sample_ratio, param.aligned, param.position_sensitive, kTakesMax},
      call.in[0], call.in[1], call.out[0]);
}

void PoolsRegions(Op& op) {
  op.inputs({"data", "rois"})
      .params<RegionParam>()
      .set_attr<FInferShape>(RegionShapes)
      .set_attr<FInferType>(FloatTypes)
      .set_attr<FChannelsLast>(DataInput);
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_ROIAlign)
    .describe("The mean of bilinear samples in each bin. A region is a picture and two corners.")
    .alias({"_npx_roi_align"})
    .family(PoolsRegions)
    .params<AlignParam>()
    .set_attr<FCompute>(Align<false>);

REQUANT_REGISTER_OP(_requant_roi_align_max)
    .describe("ONNX's RoiAlign in its mode max: the largest weighted neighbour of any sample.")
    .family(PoolsRegions)
    .params<AlignParam>()
    .set_attr<FCompute>(Align<true>);

REQUANT_REGISTER_OP(ROIPooling)
    .describe("The largest value in each bin. A region is a picture and two corners.")
    .alias({"_npx_roi_pooling"})
    .family(PoolsRegions)
    .set_attr<FCompute>([](const OpCall& call) {
      kernel::MaxOverRegions(ScaleOf(call), call.in[0], call.in[1], call.out[0]);
    });

REQUANT_REGISTER_OP(_contrib_PSROIPooling)
    .describe("The mean of each bin, in the channels that belong to its part of the region.")
    .alias({"PSROIPooling"})
    .family(PoolsRegions)
    .params<PartsParam>()
    .set_attr<FCompute>([](const OpCall& call) {
      kernel::MeanOverRegionParts(ScaleOf(call), PartsOf(call.node), call.in[0], call.in[1],
                                  call.out[0]);
    });

}  // namespace requant
