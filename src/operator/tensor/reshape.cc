// Operators that change a shape and keep the order of the elements.

#include "operator/tensor/moves.h"
#include "operator/tensor/reshape_codes.h"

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

struct NumpyReshapeParam : dmlc::Parameter<NumpyReshapeParam> {
  enum Order { kRowMajor };
  Shape newshape;
  bool reverse;
  int order;

  DMLC_DECLARE_PARAMETER(NumpyReshapeParam) {
    DMLC_DECLARE_FIELD(newshape).describe(
        "The new extents. -1 is inferred, -2 copies one, -3 drops a 1, -4 copies the rest, -5 "
        "merges two, and -6 splits one into the next two values.");
    DMLC_DECLARE_FIELD(reverse).set_default(false).describe(
        "Applies the codes from the last axis on.");
    DMLC_DECLARE_FIELD(order).add_enum("C", kRowMajor).set_default(kRowMajor).describe("NumPy's.");
  }
};
REQUANT_REGISTER_PARAMETER(NumpyReshapeParam);

struct AllowZeroParam : dmlc::Parameter<AllowZeroParam> {
  bool allowzero;

  DMLC_DECLARE_PARAMETER(AllowZeroParam) {
    DMLC_DECLARE_FIELD(allowzero).set_default(false).describe("0 is an extent, and copies none.");
  }
};
REQUANT_REGISTER_PARAMETER(AllowZeroParam);

struct ReshapeLikeParam : dmlc::Parameter<ReshapeLikeParam> {
  std::optional<int> lhs_begin;
  std::optional<int> lhs_end;
  std::optional<int> rhs_begin;
  std::optional<int> rhs_end;

  DMLC_DECLARE_PARAMETER(ReshapeLikeParam) {
    DMLC_DECLARE_FIELD(lhs_begin).set_default({}).describe("The first axis that is replaced.");
    DMLC_DECLARE_FIELD(lhs_end).set_default({}).describe("The one past the last.");
    DMLC_DECLARE_FIELD(rhs_begin).set_default({}).describe("The first axis that replaces them.");
    DMLC_DECLARE_FIELD(rhs_end).set_default({}).describe("The one past the last.");
  }
};
REQUANT_REGISTER_PARAMETER(ReshapeLikeParam);

struct PlaceParam : dmlc::Parameter<PlaceParam> {
  int axis;

  DMLC_DECLARE_PARAMETER(PlaceParam) {
    DMLC_DECLARE_FIELD(axis).describe("The place among the axes.");
  }
};
REQUANT_REGISTER_PARAMETER(PlaceParam);

struct SqueezeParam : dmlc::Parameter<SqueezeParam> {
  std::optional<Shape> axis;

  DMLC_DECLARE_PARAMETER(SqueezeParam) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "The axes to remove. Default: all of extent 1.");
  }
};
REQUANT_REGISTER_PARAMETER(SqueezeParam);

/// Only the code that copies all further axes needs the data's rank.
Shape ReshapedInput(const InputShapes& in, const Shape& target, const ReshapeCodes& codes,
                    bool reverse) {
  const bool needs_rank = std::count(target.begin(), target.end(), codes.copy_rest) > 0;
  return Reshaped(needs_rank ? in.symbolic(0) : in.symbolic(0, Shape::kMaxRank), target, codes,
                  reverse);
}

Shapes ReshapeShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<ReshapeParam>();
  Shape codes = param.shape;
  if (codes.rank() == 0) {
    codes = param.target_shape;
    std::replace(codes.begin(), codes.end(), int64_t{0}, kInferredExtent);
    if (param.keep_highest && codes.rank() > 0) codes[0] = kClassicCodes.copy;
  }
  return {ReshapedInput(in, codes, kClassicCodes, param.reverse)};
}

Shapes NumpyReshapeShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<NumpyReshapeParam>();
  return {ReshapedInput(in, param.newshape, kNumpyCodes, param.reverse)};
}

Shapes DynamicReshapeShape(const Node& node, InputShapes& in) {
  ReshapeCodes codes;
  if (!node.param<AllowZeroParam>().allowzero) codes.copy = 0;
  return {ReshapedInput(in, Operands(in).list(1), codes, false)};
}

/// A border between axes, from 0 to the rank.
int ResolvePlace(int place, const Shape& shape) {
  return place == shape.rank() ? place : ResolveAxis(place, shape);
}

Shapes ReshapeLikeShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<ReshapeLikeParam>();
  const Shape data = param.lhs_begin || param.lhs_end ? in.symbolic(0) : in.symbolic(0, 1);
  const Shape& like = in.symbolic(1);
  const int begin = ResolvePlace(param.lhs_begin.value_or(0), data);
  const int end = ResolvePlace(param.lhs_end.value_or(data.rank()), data);
  const int like_begin = ResolvePlace(param.rhs_begin.value_or(0), like);
  const int like_end = ResolvePlace(param.rhs_end.value_or(like.rank()), like);
  if (begin > end || like_begin > like_end ||
      MustDiffer(CountElements(data, begin, end), CountElements(like, like_begin, like_end))) {
    Fail("axes {} to {} of lhs {} cannot be reshaped to axes {} to {} of rhs {}", begin, end, data,
         like_begin, like_end, like);
  }
  return {Spliced(data, begin, end, Part(like, like_begin, like_end))};
}

Shapes FlattenShape(const Node& node, InputShapes& in) {
  const auto* param = node.find_param<PlaceParam>();
  if (!in.known(0)) return {{kUnknownExtent, kUnknownExtent}};
  const Shape& data = in.symbolic(0);
  const int place = ResolvePlace(param != nullptr ? param->axis : 1, data);
  return {{CountElements(data, 0, place), CountElements(data, place)}};
}

Shapes ExpandDimsShape(const Node& node, InputShapes& in) {
  const auto* param = node.find_param<PlaceParam>();
  Shape axes = param != nullptr ? Shape{param->axis} : Operands(in).list(1);
  const Shape unknown = Shape::Filled(in.symbolic(0).rank() + axes.rank(), kUnknownExtent);
  if (HasOpen(axes)) return {unknown};
  axes = ResolveAxes(axes, unknown);
  std::sort(axes.begin(), axes.end());
  Shape shape = in.symbolic(0);
  for (const int64_t axis : axes) {
    shape = Spliced(shape, static_cast<int>(axis), static_cast<int>(axis), {1});
  }
  return {shape};
}

Shapes SqueezeShape(const Node& node, InputShapes& in) {
  const auto* param = node.find_param<SqueezeParam>();
  const std::optional<Shape> axes = param != nullptr ? param->axis : Operands(in).list(1);
  // Without axes, the rank depends on which extents are 1.
  Shape marked = axes ? in.symbolic(0) : in[0];
  if (axes && HasOpen(*axes)) return {Shape::Filled(marked.rank() - axes->rank(), kUnknownExtent)};
  if (!axes) std::replace(marked.begin(), marked.end(), int64_t{1}, Shape::kOpen);
  for (const int64_t axis : axes.value_or(Shape{})) {
    int64_t& extent = marked[ResolveAxis(axis, marked)];
    if (MustDiffer(extent, 1)) Fail("axis {} of data {} is not of extent 1", axis, in.symbolic(0));
    extent = Shape::kOpen;
  }
  return {Shape(marked.begin(), std::remove(marked.begin(), marked.end(), Shape::kOpen))};
}

void KeepsOrder(Op& op) {
  op.set_attr<FInferType>(FirstType)
      .family(OfKind(OpKind::kMove))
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
    .alias({"flatten", "_npx_batch_flatten"})
    .family(KeepsOrder)
    .set_attr<FInferShape>(FlattenShape);

REQUANT_REGISTER_OP(expand_dims)
    .describe("Adds an axis of extent 1.")
    .alias({"_npi_expand_dims"})
    .params<PlaceParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(ExpandDimsShape);

REQUANT_REGISTER_OP(squeeze)
    .describe("Removes axes of extent 1, but leaves one if there is no other.")
    .params<SqueezeParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      const Shapes shapes = SqueezeShape(node, in);
      return shapes[0].rank() == 0 ? Shapes{Shape{1}} : shapes;
    });

REQUANT_REGISTER_OP(_np_squeeze)
    .describe("Removes axes of extent 1.")
    .alias({"_npi_squeeze"})
    .params<SqueezeParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(SqueezeShape)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_npx_reshape)
    .describe("Reshape, with the codes of NumPy mode.")
    .alias({"_np_reshape", "_npi_reshape"})
    .params<NumpyReshapeParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(NumpyReshapeShape);

REQUANT_REGISTER_OP(reshape_like)
    .describe("Gives the elements the second input's shape, or a part of it.")
    .alias({"_npx_reshape_like"})
    .inputs({"lhs", "rhs"})
    .params<ReshapeLikeParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(ReshapeLikeShape)
    .set_attr<FInputUse>(OnInput(1, InputUse::kShape))
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_flatten_at)
    .describe("Makes a matrix whose columns are the axes from one on.")
    .params<PlaceParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(FlattenShape)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_dynamic_reshape)
    .describe("Reshape to a shape that is a tensor. -1 is inferred, and 0 copies an extent.")
    .inputs({"data", "shape"})
    .params<AllowZeroParam>()
    .family(KeepsOrder)
    .set_attr<FInferShape>(DynamicReshapeShape)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_dynamic_expand_dims)
    .describe("Adds axes of extent 1, at places of the result that a tensor lists.")
    .inputs({"data", "axes"})
    .family(KeepsOrder)
    .set_attr<FInferShape>(ExpandDimsShape)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_requant_dynamic_squeeze)
    .describe("Removes the axes of extent 1 that a tensor lists.")
    .inputs({"data", "axes"})
    .family(KeepsOrder)
    .set_attr<FInferShape>(SqueezeShape)
    .family(AlsoMovesCodes);

REQUANT_REGISTER_OP(_npx_quantized_reshape).family(MovesCodesLike("_npx_reshape"));
REQUANT_REGISTER_OP(_contrib_quantized_reshape).family(MovesCodesLike("Reshape"));
REQUANT_REGISTER_OP(_contrib_quantized_flatten).family(MovesCodesLike("Flatten"));
REQUANT_REGISTER_OP(_requant_quantized_expand_dims).family(MovesCodesLike("expand_dims"));
REQUANT_REGISTER_OP(_requant_quantized_squeeze).family(MovesCodesLike("squeeze"));

}  // namespace requant
