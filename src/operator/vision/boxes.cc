// Operators on boxes: suppression as in MXNet and as in ONNX, overlaps, and decoding.

#include "kernel/vision/boxes.h"

#include "operator/vision/box_params.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(BoxNmsParam);
REQUANT_REGISTER_PARAMETER(BoxIouParam);
REQUANT_REGISTER_PARAMETER(BoxDecodeParam);

namespace {

using kernel::Box;
using kernel::Detection;

/// Room for the detections of one picture, for each thread.
size_t DetectionBytes(int64_t count) {
  return ScratchPieces::BytesFor<Detection>(WorkerCount() * count);
}

// ---- box_nms ----

int64_t RowsOf(const Shape& data) { return data[data.rank() - 2]; }

Shapes NmsShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<BoxNmsParam>();
  const int64_t last =
      std::max<int64_t>({param.coord_start + 3L, param.score_index, param.id_index});
  if (in.symbolic(0).rank() < 2 ||
      (!IsOpen(in.symbolic(0).back()) && in.symbolic(0).back() <= last)) {
    Fail("data is {}, but must be rows of at least {} columns", in.symbolic(0), last + 1);
  }
  return {in.symbolic(0)};
}

void SuppressRows(const BoxNmsParam& param, const float* in, int64_t rows, int64_t columns,
                  Detection* found, float* out) {
  int64_t count = 0;
  for (int64_t index = 0; index < rows; ++index) {
    const float* row = in + index * columns;
    const bool has_class = param.id_index >= 0;
    if (!(row[param.score_index] > param.valid_thresh) ||
        (has_class && row[param.id_index] == static_cast<float>(param.background_id))) {
      continue;
    }
    const float label = has_class && !param.force_suppress ? std::trunc(row[param.id_index]) : 0;
    const Box box = Box::Read(row + param.coord_start, param.in_format == kCenter);
    found[count++] = {box, row[param.score_index], label, index, true};
  }
  count =
      kernel::Suppress({param.overlap_thresh, param.topk < 0 ? rows : param.topk}, found, count);

  std::fill_n(out, rows * columns, -1.0F);
  for (const Detection* detection = found; detection != found + count; ++detection) {
    if (!detection->kept) continue;
    float* box = out + param.coord_start;
    out = std::copy_n(in + detection->index * columns, columns, out);
    // MXNet takes a negative first coordinate for a removed row, and does not convert it.
    if (param.in_format == param.out_format || box[0] < 0) continue;
    const Box& kept = detection->box;
    std::copy_n((param.out_format == kCenter ? kept.Centred() : kept.Corners()).begin(), 4, box);
  }
}

void BoxNms(const OpCall& call) {
  const auto& param = call.node.param<BoxNmsParam>();
  const Shape& shape = call.in[0].shape();
  if (param.topk == 0) return Copy(call.in[0], call.out[0]);
  const int64_t rows = RowsOf(shape);
  ParallelFor(shape.size(0, shape.rank() - 2), 1, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t picture = begin; picture < end; ++picture) {
      const int64_t first = picture * rows * shape.back();
      SuppressRows(param, call.in[0].data<float>() + first, rows, shape.back(),
                   reinterpret_cast<Detection*>(call.scratch) + worker * rows,
                   call.out[0].data<float>() + first);
    }
  });
}

// ---- ONNX's NonMaxSuppression ----

enum SelectInput { kBoxes, kScores, kMostKept, kOverlapThreshold, kScoreThreshold };

int64_t MostKept(const Tensor& limit, int64_t boxes) {
  return std::clamp<int64_t>(limit.ToVector<int64_t>()[0], 0, boxes);
}

Shapes SelectShape(const Node& node, InputShapes& in) {
  const Shape scores = in.symbolic(kScores, 3);
  if (scores.rank() != 3) Fail("scores is {}, but must be (batch, classes, boxes)", scores);
  in.Expect(kBoxes, {scores[0], scores[2], 4});
  for (int input = kMostKept; input <= kScoreThreshold; ++input) {
    if (MustDiffer(CountElements(in.symbolic(input, 0)), 1)) {
      Fail("{} must be one value", node.op->InputNames(node)[input]);
    }
  }
  if (HasOpen(scores) || in.optional_value(kMostKept) == nullptr) return {{kUnknownExtent, 3}, {1}};
  return {{scores[0] * scores[1] * MostKept(in.value(kMostKept), scores[2]), 3}, {1}};
}

DTypes SelectTypes(const Node& node, const DTypes& in) {
  for (const int input : {kBoxes, kScores, kOverlapThreshold, kScoreThreshold}) {
    RequireType(node, in, input, {DType::kFloat32});
  }
  return {DType::kInt64, DType::kInt64};
}

/// Any two opposite corners make a box.
Box Upright(const Box& box) {
  return {std::min(box.left, box.right), std::min(box.top, box.bottom),
          std::max(box.left, box.right), std::max(box.top, box.bottom)};
}

void SelectBoxes(const OpCall& call) {
  const bool centred = call.node.param<BoxIouParam>().format == kCenter;
  const Shape& shape = call.in[kScores].shape();
  const float least = *call.in[kScoreThreshold].data<float>();
  const kernel::Suppression rule{*call.in[kOverlapThreshold].data<float>(), shape[2],
                                 MostKept(call.in[kMostKept], shape[2])};
  auto* found = reinterpret_cast<Detection*>(call.scratch);
  auto* out = call.out[0].data<int64_t>();
  std::fill_n(out, call.out[0].size(), 0);
  for (int64_t line = 0; line < shape[0] * shape[1]; ++line) {
    const int64_t picture = line / shape[1];
    const float* boxes = call.in[kBoxes].data<float>() + picture * shape[2] * 4;
    const float* scores = call.in[kScores].data<float>() + line * shape[2];
    int64_t count = 0;
    for (int64_t index = 0; index < shape[2]; ++index) {
      if (!(scores[index] > least)) continue;
      const Box box = Box::Read(boxes + 4 * index, centred);
      found[count++] = {centred ? box : Upright(box), scores[index], 0, index, true};
    }
    std::for_each(found, found + kernel::Suppress(rule, found, count), [&](const Detection& one) {
      if (one.kept)
        out = std::copy_n(std::array{picture, line % shape[1], one.index}.begin(), 3, out);
    });
  }
  *call.out[1].data<int64_t>() = (out - call.out[0].data<int64_t>()) / 3;
}

// ---- box_iou and box_decode ----

Shapes IouShape(const Node& /*node*/, InputShapes& in) {
  Shape shape;
  for (const Shape& boxes : {in.symbolic(0), in.symbolic(1)}) {
    if (boxes.rank() < 2 || MustDiffer(boxes.back(), 4))
      Fail("{} is not rows of 4 coordinates", boxes);
    for (int axis = 0; axis < boxes.rank() - 1; ++axis) shape.push_back(boxes[axis]);
  }
  return {shape};
}

void BoxIou(const OpCall& call) {
  const bool centred = call.node.param<BoxIouParam>().format == kCenter;
  auto* out = call.out[0].data<float>();
  for (int64_t left = 0; left < call.in[0].size(); left += 4) {
    const Box box = Box::Read(call.in[0].data<float>() + left, centred);
    for (int64_t right = 0; right < call.in[1].size(); right += 4) {
      *out++ = kernel::Overlap(box, Box::Read(call.in[1].data<float>() + right, centred));
    }
  }
}

Shapes DecodeShape(const Node& /*node*/, InputShapes& in) {
  const Shape data = in.symbolic(0, 3);
  if (data.rank() != 3 || MustDiffer(data[2], 4)) {
    Fail("data is {}, but must be (batch, boxes, 4)", data);
  }
  // MXNet reads the first picture's anchors for all.
  if (!in.known(1) || MustDiffer(in.symbolic(1), data)) in.Expect(1, {1, data[1], 4});
  return {{data[0], data[1], 4}};
}

void BoxDecode(const OpCall& call) {
  const auto& param = call.node.param<BoxDecodeParam>();
  const float cap = param.clip > 0 ? param.clip : INFINITY;
  const float* data = call.in[0].data<float>();
  const float* anchors = call.in[1].data<float>();
  auto* out = call.out[0].data<float>();
  for (int64_t first = 0; first < call.in[0].size(); first += 4, data += 4) {
    const Box anchor = Box::Read(anchors + first % (4 * call.in[0].shape()[1]));
    const Box box =
        kernel::Decode(param.format == kCorner ? anchor.Centred() : anchor.Corners(),
                       {data[0] * param.std0, data[1] * param.std1,
                        std::min(data[2] * param.std2, cap), std::min(data[3] * param.std3, cap)});
    out = std::copy_n(box.Corners().begin(), 4, out);
  }
}

}  // namespace

REQUANT_REGISTER_OP(_contrib_box_nms)
    .describe("Sorts detections by score, and drops those that a better one overlaps. -1 pads.")
    .alias({"_contrib_box_non_maximum_suppression", "_npx_box_nms"})
    .outputs({"output0"})
    .params<BoxNmsParam>()
    .set_attr<FInferShape>(NmsShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return DetectionBytes(RowsOf(call.in[0].shape()));
    })
    .family(OfKind(OpKind::kSelection))
    .set_attr<FCompute>(BoxNms);

REQUANT_REGISTER_OP(_requant_select_boxes)
    .describe("ONNX's NonMaxSuppression: rows of (picture, class, box), padded, and their count.")
    .params<BoxIouParam>()
    .inputs({"boxes", "scores", "most_per_class", "iou_threshold", "score_threshold"})
    .outputs({"output", "count"})
    .set_attr<FInferShape>(SelectShape)
    .set_attr<FInferType>(SelectTypes)
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return ScratchPieces::BytesFor<Detection>(call.in[kScores].shape()[2]);
    })
    .family(OfKind(OpKind::kSelection))
    .set_attr<FCompute>(SelectBoxes);

REQUANT_REGISTER_OP(_contrib_box_iou)
    .describe("Intersection over union, of each box in lhs with each in rhs.")
    .alias({"_npx_box_iou"})
    .inputs({"lhs", "rhs"})
    .params<BoxIouParam>()
    .set_attr<FInferShape>(IouShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FCompute>(BoxIou);

REQUANT_REGISTER_OP(_contrib_box_decode)
    .describe("Moves and scales anchors by predicted offsets, and gives the boxes' corners.")
    .alias({"_npx_box_decode"})
    .inputs({"data", "anchors"})
    .params<BoxDecodeParam>()
    .set_attr<FInferShape>(DecodeShape)
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FCompute>(BoxDecode);

}  // namespace requant
