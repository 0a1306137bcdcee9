// Operators that change a shape and keep the order of the elements.

#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct ReshapeParam : dmlc::Parameter<ReshapeParam> {
  Shape shape;
  bool reverse;
  Shape target_shape;
  bool keep_highest;

  DMLC_DECLARE_PARAMETER(ReshapeParam) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe(
        "The new extents. 0 copies one, -1 is inferred, -2 copies the rest, -3 merges two, and -4 "
        "splits one into the next two values.");
    DMLC_DECLARE_FIELD(reverse).set_default(false).describe(
        "Applies the codes from the last axis on.");
    DMLC_DECLARE_FIELD(target_shape)
        .set_default({})
        .describe("The old form of shape, where 0 is inferred.");
    DMLC_DECLARE_FIELD(keep_highest)
        .set_default(false)
        .describe("target_shape keeps the first extent.");
  }
};
REQUANT_REGISTER_PARAMETER(ReshapeParam);

struct ExpandDimsParam : dmlc::Parameter<ExpandDimsParam> {
  int axis;

  DMLC_DECLARE_PARAMETER(ExpandDimsParam) {
    DMLC_DECLARE_FIELD(axis).describe("The place of the new axis.");
  }
};
REQUANT_REGISTER_PARAMETER(ExpandDimsParam);

struct SqueezeParam : dmlc::Parameter<SqueezeParam> {
  std::optional<Shape> axis;

  DMLC_DECLARE_PARAMETER(SqueezeParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "The axes to remove. Default: all of extent 1.");
  }
};
REQUANT_REGISTER_PARAMETER(SqueezeParam);

enum Code { kCopy = 0, kInfer = -1, kCopyRest = -2, kMerge = -3, kSplit = -4 };

/// Applies all codes but kInfer. Nothing if they do not fit the data.
std::optional<Shape> ApplyCodes(const Shape& codes, const Shape& data) {
  Shape result;
  int axis = 0;
  for (int i = 0; i < codes.rank(); ++i) {
    const int64_t code = codes[i];
    if (code > 0 || code == kInfer) {
      result.push_back(code);
      ++axis;
    } else if (code == kCopyRest) {
      while (axis < data.rank()) result.push_back(data[axis++]);
    } else if (code == kCopy && axis < data.rank()) {
      result.push_back(data[axis++]);
    } else if (code == kMerge && axis + 1 < data.rank()) {
      result.push_back(data[axis] * data[axis + 1]);
      axis += 2;
    } else if (code == kSplit && axis < data.rank() && i + 2 < codes.rank()) {
      int64_t first = codes[++i];
      int64_t second = codes[++i];
      if (first == kInfer && second > 0) first = data[axis] / second;
      if (second == kInfer && first > 0) second = data[axis] / first;
      if (first < 0 || second < 0 || first * second != data[axis++]) return std::nullopt;
      result.push_back(first);
      result.push_back(second);
    } else {
      return std::nullopt;
    }
  }
  return result;
}

int64_t SizeIfNotEmpty(Shape shape) {
  std::replace(shape.begin(), shape.end(), 0, 1);
  return shape.size();
}

/// Fills in one extent of kInfer, and returns whether the shape then has as many elements as
/// `data`.
bool InferExtent(Shape& shape, const Shape& data) {
  int64_t* open = std::find(shape.begin(), shape.end(), kInfer);
  if (open != shape.end()) {
    *open = 1;
    if (shape.has_open_extent()) return false;
    // In an empty batch, it is what it would be for one sample.
    *open = shape.size() == 0 ? SizeIfNotEmpty(data) / SizeIfNotEmpty(shape)
                              : data.size() / shape.size();
  }
  return !shape.has_open_extent() && shape.size() == data.size();
}

Shape Reversed(Shape shape) {
  std::reverse(shape.begin(), shape.end());
  return shape;
}

Shapes ReshapeShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<ReshapeParam>();
  Shape codes = param.shape;
  if (codes.rank() == 0) {
    codes = param.target_shape;
    std::replace(codes.begin(), codes.end(), int64_t{0}, int64_t{kInfer});
    if (param.keep_highest && codes.rank() > 0) codes[0] = kCopy;
  }
  std::optional<Shape> result =
      param.reverse ? ApplyCodes(Reversed(codes), Reversed(in[0])) : ApplyCodes(codes, in[0]);
  if (!result || !InferExtent(*result, in[0])) {
    Fail("data {} cannot be reshaped to {}. The model may take only one input size", in[0],
         FieldText(codes));
  }
  return {param.reverse ? Reversed(*result) : *result};
}

Shapes FlattenShape(const Node& /*node*/, InputShapes& in) {
  return {{in[0][ResolveAxis(0, in[0])], in[0].size(1, in[0].rank())}};
}

Shapes ExpandDimsShape(const Node& node, InputShapes& in) {
  Shape shape = in[0];
  shape.push_back(1);
  const int axis = ResolveAxis(node.param<ExpandDimsParam>().axis, shape);
  std::rotate(shape.begin() + axis, shape.end() - 1, shape.end());
  return {shape};
}

Shapes SqueezeShape(const Node& node, InputShapes& in) {
  const std::optional<Shape>& axes = node.param<SqueezeParam>().axis;
  Shape marked = in[0];
  if (!axes) std::replace(marked.begin(), marked.end(), int64_t{1}, Shape::kOpen);
  for (const int64_t axis : axes.value_or(Shape{})) {
    int64_t& extent = marked[ResolveAxis(axis, marked)];
    if (extent != 1) Fail("axis {} of data {} is not of extent 1", axis, in[0]);
    extent = Shape::kOpen;
  }
  const Shape shape(marked.begin(), std::remove(marked.begin(), marked.end(), Shape::kOpen));
  return {shape.rank() == 0 ? Shape{1} : shape};
}

void KeepsOrder(Op& op) {
  op.set_attr<FInferType>(SameTypes)
      .set_attr<FInPlace>(FirstInput)
      .set_attr<FCompute>(
          [](const OpCall& call) { Copy(call.in[0].Reshaped(call.out[0].shape()), call.out[0]); });
}

}  // namespace

REQUANT_REGISTER_OP(Reshape)
    .describe("Gives the elements another shape.")
    .alias({"reshape"})
    .params<ReshapeParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(ReshapeShape);

REQUANT_REGISTER_OP(Flatten)
    .describe("Merges all axes after the first.")
    .alias({"flatten"})
    .family(KeepsOrder)
    .set_attr<FInferShape>(FlattenShape);

REQUANT_REGISTER_OP(expand_dims)
    .describe("Adds an axis of extent 1.")
    .params<ExpandDimsParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(ExpandDimsShape);

REQUANT_REGISTER_OP(squeeze)
    .describe("Removes axes of extent 1.")
    .params<SqueezeParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(SqueezeShape);

REQUANT_REGISTER_OP(_contrib_quantized_reshape).family(MovesCodesLike("Reshape"));
REQUANT_REGISTER_OP(_contrib_quantized_flatten).family(MovesCodesLike("Flatten"));
REQUANT_REGISTER_OP(_requant_quantized_expand_dims).family(MovesCodesLike("expand_dims"));
REQUANT_REGISTER_OP(_requant_quantized_squeeze).family(MovesCodesLike("squeeze"));

}  // namespace requant
