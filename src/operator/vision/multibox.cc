// The anchors of an SSD, and its detections.

#include "kernel/vision/boxes.h"
#include "operator/vision/box_params.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(MultiBoxPriorParam);
REQUANT_REGISTER_PARAMETER(MultiBoxDetectionParam);

std::vector<float> MultiBoxPriorParam::AnchorSizes() const {
  if (sizes.empty() || ratios.empty() || steps.size() != 2 || offsets.size() != 2) {
    Fail("it needs sizes and ratios, and two values each for steps and offsets");
  }
  std::vector<float> pairs;
  const auto add = [&](float size, float ratio) {
    pairs.insert(pairs.end(), {size * std::sqrt(ratio), size / std::sqrt(ratio)});
  };
  for (const float size : sizes) add(size, ratios[0]);
  for (size_t i = 1; i < ratios.size(); ++i) add(sizes[0], ratios[i]);
  return pairs;
}

namespace {

using kernel::Box;
using kernel::Detection;

Shapes PriorShape(const Node& node, InputShapes& in) {
  const Shape data = in.symbolic(0, 4);
  if (data.rank() < 4) Fail("data is {}, but must be (batch, channels, height, width)", data);
  const size_t per_cell = node.param<MultiBoxPriorParam>().AnchorSizes().size() / 2;
  return {{1, MultiplyExtents(CountElements(data, 2, 4), static_cast<int64_t>(per_cell)), 4}};
}

void MultiBoxPrior(const OpCall& call) {
  const auto& param = call.node.param<MultiBoxPriorParam>();
  const Shape& shape = call.in[0].shape();
  const auto centre = [&](int axis, int64_t cell) {
    const float step = param.steps[axis];
    return (static_cast<float>(cell) + param.offsets[axis]) *
           (step > 0 ? step : 1 / static_cast<float>(shape[2 + axis]));
  };
  const float aspect = static_cast<float>(shape[2]) / static_cast<float>(shape[3]);
  const std::vector<float> sizes = param.AnchorSizes();
  auto* out = call.out[0].data<float>();
  for (int64_t cell = 0; cell < shape.size(2, 4); ++cell) {
    for (size_t i = 0; i < sizes.size(); i += 2) {
      const Box box = Box::Around(centre(1, cell % shape[3]), centre(0, cell / shape[3]),
                                  sizes[i] * aspect, sizes[i + 1]);
      out = std::copy_n((param.clip ? box.Clipped(1, 1) : box).Corners().begin(), 4, out);
    }
  }
}

enum DetectionInput { kClasses, kOffsets, kAnchors };
constexpr int64_t kColumns = 6;

Shapes DetectionShape(const Node& node, InputShapes& in) {
  const Shape classes = in.symbolic(kClasses, 3);
  if (classes.rank() != 3) Fail("cls_prob is {}, but must be (batch, classes, anchors)", classes);
  if (node.param<MultiBoxDetectionParam>().variances.size() != 4) Fail("variances needs 4 values");
  in.Expect(kOffsets, {classes[0], MultiplyExtents(4, classes[2])});
  in.Expect(kAnchors, {1, classes[2], 4});
  return {{classes[0], classes[2], kColumns}};
}

/// Writes a row for each anchor whose best class scores enough, and returns their number.
int64_t DecodeAnchors(const OpCall& call, int64_t picture, float* rows) {
  const auto& param = call.node.param<MultiBoxDetectionParam>();
  const Shape& shape = call.in[kClasses].shape();
  const int64_t anchors = shape[2];
  const float* scores = call.in[kClasses].data<float>() + picture * shape[1] * anchors;
  int64_t count = 0;
  for (int64_t anchor = 0; anchor < anchors; ++anchor) {
    int64_t best = 0;  // The background.
    float score = -1;
    for (int64_t other = 1; other < shape[1]; ++other) {
      if (!(scores[other * anchors + anchor] > score)) continue;
      best = other;
      score = scores[other * anchors + anchor];
    }
    if (best == 0 || score < param.threshold) continue;
    std::array<float, 4> offsets{};
    std::transform(param.variances.begin(), param.variances.end(),
                   call.in[kOffsets].data<float>() + 4 * (picture * anchors + anchor),
                   offsets.begin(), std::multiplies<>());
    const Box prior = Box::Read(call.in[kAnchors].data<float>() + 4 * anchor);
    const Box box = kernel::Decode(prior.Centred(), offsets);
    float* row = rows + kColumns * count++;
    row[0] = static_cast<float>(best - 1);
    row[1] = score;
    std::copy_n((param.clip ? box.Clipped(1, 1) : box).Corners().begin(), 4, row + 2);
  }
  return count;
}

/// Sorts the rows, and gives those that are suppressed the class -1. They keep their places.
void SuppressDetections(const MultiBoxDetectionParam& param, float* rows, int64_t count,
                        ScratchPieces scratch) {
  auto* found = scratch.Take<Detection>(count);
  auto* classes = scratch.Take<float>(count);
  for (int64_t index = 0; index < count; ++index) {
    float* row = rows + kColumns * index;
    classes[index] = std::exchange(row[0], -1.0F);
    found[index] = {Box::Read(row + 2), row[1], param.force_suppress ? 0 : classes[index], index,
                    true};
  }
  // Here an overlap at the threshold suppresses too.
  const kernel::Suppression rule{std::nextafter(param.nms_threshold, 0.0F),
                                 param.nms_topk > 0 ? param.nms_topk : count};
  std::for_each(found, found + kernel::Suppress(rule, found, count), [&](const Detection& one) {
    *rows++ = one.kept ? classes[one.index] : -1;
    *rows++ = one.score;
    rows = std::copy_n(one.box.Corners().begin(), 4, rows);
  });
}

void MultiBoxDetection(const OpCall& call) {
  const auto& param = call.node.param<MultiBoxDetectionParam>();
  const Tensor& out = call.out[0];
  Fill(out, -1);
  for (int64_t picture = 0; picture < out.shape()[0]; ++picture) {
    float* rows = out.data<float>() + picture * out.shape()[1] * kColumns;
    const int64_t count = DecodeAnchors(call, picture, rows);
    if (param.suppresses()) SuppressDetections(param, rows, count, ScratchPieces(call.scratch));
  }
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_MultiBoxPrior)
    .describe("The corners of anchors around each cell of a feature map.")
    .alias({"MultiBoxPrior", "_npx_multibox_prior"})
    .params<MultiBoxPriorParam>()
    .set_attr<FInferShape>(PriorShape)
    .set_attr<FInferType>([](const Node&, const DTypes&) { return DTypes{DType::kFloat32}; })
    .set_attr<FInputUse>(OnEveryInput(InputUse::kShape))
    .set_attr<FCompute>(MultiBoxPrior);

REQUANT_REGISTER_OP(_contrib_MultiBoxDetection)
    .describe("Rows of class, score and corners, best first. The class -1 marks no detection.")
    .alias({"MultiBoxDetection", "_npx_multibox_detection"})
    .inputs({"cls_prob", "loc_pred", "anchor"})
    .params<MultiBoxDetectionParam>()
    .ignore_attrs({"background_id"})  // As MXNet does: class 0 is the background.
    .family(OfKind(OpKind::kSelection))
    .set_attr<FInferShape>(DetectionShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FResourceRequest>([](const OpCall& call) {
      const int64_t anchors = call.out[0].shape()[1];
      return ScratchPieces::BytesFor<Detection>(anchors) + ScratchPieces::BytesFor<float>(anchors);
    })
    .set_attr<FCompute>(MultiBoxDetection);

}  // namespace requant
