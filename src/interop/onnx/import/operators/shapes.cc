// Shapes as tensors, tensors from shapes, and changes of shape and of the order of axes.

#include "interop/onnx/import/operators/lists.h"

namespace requant::onnx {
namespace {

void ShapeOf(NodeImport& node) {
  const std::optional<int64_t> start = node.attr<int64_t>("start");
  const std::optional<int64_t> end = node.attr<int64_t>("end");
  const Edge shape = node.Emit("shape_array", {node.input(0)});
  if (start.value_or(0) == 0 && !end) return node.SetOutput(0, shape);
  node.Return("slice", {shape}, {{"begin", OpenInts{start}}, {"end", OpenInts{end}}});
}

void Size(NodeImport& node) {
  node.Return("_np_squeeze", {node.Emit("size_array", {node.input(0)})});
}

void Reshape(NodeImport& node) {
  const bool allows_zero = node.flag("allowzero");
  const Edge target = ListInput(node, 1, "shape");
  const std::optional<Ints> shape = ConstantList(node, target);
  if (!FitsAttribute(shape, -1)) {
    node.Return("_requant_dynamic_reshape", {node.input(0), target}, {{"allowzero", allows_zero}});
  } else if (shape->empty() || (allows_zero && std::count(shape->begin(), shape->end(), 0) > 0)) {
    node.Return("_npx_reshape", {node.input(0)}, {{"newshape", *shape}});
  } else {
    node.Return("Reshape", {node.input(0)}, {{"shape", *shape}});
  }
}

void Flatten(NodeImport& node) {
  const auto axis = node.attr<int64_t>("axis", 1);
  if (axis == 1) return node.Return("Flatten", {node.input(0)});
  node.Return("_requant_flatten_at", {node.input(0)}, {{"axis", axis}});
}

void Squeeze(NodeImport& node) {
  const Edge list = ListInput(node, 1, "axes");
  const std::optional<Ints> axes = ConstantList(node, list);
  if (!axes) return node.Return("_requant_dynamic_squeeze", {node.input(0), list});
  node.Return("_np_squeeze", {node.input(0)},
              axes->empty() ? AttrTexts() : AttrTexts{{"axis", *axes}});
}

void Unsqueeze(NodeImport& node) {
  const Edge list = ListInput(node, 1, "axes");
  std::optional<Ints> axes = ConstantList(node, list);
  if (axes) std::sort(axes->begin(), axes->end());
  const bool one_sign = axes && !axes->empty() && (axes->front() >= 0 || axes->back() < 0);
  if (!one_sign || std::adjacent_find(axes->begin(), axes->end()) != axes->end()) {
    return node.Return("_requant_dynamic_expand_dims", {node.input(0), list});
  }
  // From the end at which they are counted inwards, no new axis moves an earlier one.
  if (axes->back() < 0) std::reverse(axes->begin(), axes->end());
  Edge result = node.input(0);
  for (const int64_t axis : *axes) result = node.Emit("expand_dims", {result}, {{"axis", axis}});
  node.SetOutput(0, result);
}

void Transpose(NodeImport& node) {
  node.Return("transpose", {node.input(0)}, {{"axes", node.attr<Ints>("perm", {})}});
}

void ConstantOfShape(NodeImport& node) {
  const std::optional<Tensor> value = node.attr<Tensor>("value");
  const Edge element = value ? node.Constant(value->Reshaped({})) : node.Scalar(0);
  node.Return("_requant_expand", {element, node.input(0)});
}

void Range(NodeImport& node) {
  node.Ignore({"stash_type"});
  node.Return("_requant_range", node.inputs());
}

void EyeLike(NodeImport& node) {
  const std::optional<int64_t> type = node.attr<int64_t>("dtype");
  const DType dtype = type ? ComputedType(*type) : node.dtype(node.input(0));
  const Edge ones =
      node.Emit("_npi_full_like", {node.input(0)}, {{"fill_value", 1}, {"dtype", dtype}});
  const AttrTexts diagonal{{"k", node.attr<int64_t>("k", 0)}};
  node.Return("_npi_triu", {node.Emit("_npi_tril", {ones}, diagonal)}, diagonal);
}

void Tile(NodeImport& node) {
  const std::optional<Ints> copies = ConstantList(node, node.input(1));
  if (!FitsAttribute(copies, 0)) return node.Return("_requant_dynamic_tile", node.inputs());
  node.Return("tile", {node.input(0)}, {{"reps", *copies}});
}

/// ONNX calls MXNet's order DCR, and PyTorch's CRD.
Translation MovesBlocks(const char* depth_first, const char* channel_first) {
  return [=](NodeImport& node) {
    const auto mode = node.attr<std::string>("mode", "DCR");
    if (mode != "DCR" && mode != "CRD")
      Fail(ErrorKind::kUnsupported, "the mode '{}' is not supported", mode);
    node.Return(mode == "DCR" ? depth_first : channel_first, {node.input(0)},
                {{"block_size", node.RequireAttr<int64_t>("blocksize")}});
  };
}

void Col2Im(NodeImport& node) {
  node.Return("_requant_dynamic_col2im", node.inputs(),
              {{"stride", node.attr<Ints>("strides", {})},
               {"dilate", node.attr<Ints>("dilations", {})},
               {"pad", node.attr<Ints>("pads", {})}});
}

const ImportTable kShapeImports{
    {"Shape", ShapeOf},
    {"Size", Size},
    {"Reshape", Reshape},
    {"Flatten", Flatten},
    {"Squeeze", Squeeze},
    {"Unsqueeze", Unsqueeze},
    {"Transpose", Transpose},
    {"Expand", Direct("_requant_expand")},
    {"ConstantOfShape", ConstantOfShape},
    {"Range", Range},
    {"EyeLike", EyeLike},
    {"Tile", Tile},
    {"DepthToSpace", MovesBlocks("depth_to_space", "_requant_pixel_shuffle")},
    {"SpaceToDepth", MovesBlocks("space_to_depth", "_requant_pixel_unshuffle")},
    {"Col2Im", Col2Im}};

}  // namespace
}  // namespace requant::onnx
