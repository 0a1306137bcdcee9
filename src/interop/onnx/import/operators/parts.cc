// Joining, cutting and padding.

#include <numeric>
#include <set>

#include "interop/onnx/import/operators/lists.h"
#include "operator/tensor/split.h"

namespace requant::onnx {
namespace {

void Concat(NodeImport& node) {
  node.Return("Concat", node.inputs(),
              {{"num_args", node.num_inputs()}, {"dim", node.RequireAttr<int64_t>("axis")}});
}

void Split(NodeImport& node) {
  const int64_t count = node.num_outputs();
  if (node.attr<int64_t>("num_outputs", count) != count) {
    Fail("num_outputs differs from its {} outputs", count);
  }
  const Edge list = ListInput(node, 1, "split");
  const std::optional<Ints> sizes = ConstantList(node, list);
  AttrTexts attrs{{"axis", node.attr<int64_t>("axis", 0)}};
  if (FitsAttribute(sizes, 0) && static_cast<int64_t>(sizes->size()) == count) {
    Ints starts(count);
    std::exclusive_scan(sizes->begin(), sizes->end(), starts.begin(), int64_t{0});
    attrs.emplace("indices", starts);
    attrs.emplace(kSplitExtentNote, starts.back() + sizes->back());
    return node.Return("_split_v2", {node.input(0)}, attrs);
  }
  attrs.emplace("num_outputs", count);
  if (sizes == Ints() && node.opset() < 18) {
    return node.Return("SliceChannel", {node.input(0)}, attrs);
  }
  node.Return("_requant_dynamic_split", {node.input(0), list}, attrs);
}

/// For an empty list, the first `count`. Nothing unless they are known to be distinct axes.
std::optional<Ints> AxesFromStart(const NodeImport& node, Edge list, size_t count) {
  std::optional<Ints> axes = ConstantList(node, list);
  if (!axes) return std::nullopt;
  if (axes->empty()) {
    axes->resize(count);
    std::iota(axes->begin(), axes->end(), 0);
  }
  for (int64_t& axis : *axes) {
    if (axis < 0) axis += node.rank(node.input(0)).value_or(0);
    if (axis < 0 || axis >= Shape::kMaxRank) return std::nullopt;
  }
  const bool distinct = std::set(axes->begin(), axes->end()).size() == axes->size();
  return distinct && axes->size() == count ? axes : std::nullopt;
}

void Slice(NodeImport& node) {
  const Edges inputs{node.input(0), ListInput(node, 1, "starts"), ListInput(node, 2, "ends"),
                     ListInput(node, 3, "axes"), ListInput(node, 4, "steps")};
  const std::optional<Ints> starts = ConstantList(node, inputs[1]);
  const std::optional<Ints> ends = ConstantList(node, inputs[2]);
  std::optional<Ints> steps = ConstantList(node, inputs[4]);
  const size_t count = starts ? starts->size() : 0;
  if (steps == Ints()) steps->resize(count, 1);
  // Backwards, ONNX and Python differ on a start that lies before the data.
  const bool is_plain = count > 0 && ends && ends->size() == count && FitsAttribute(steps, 1) &&
                        steps->size() == count;
  const std::optional<Ints> axes = is_plain ? AxesFromStart(node, inputs[3], count) : std::nullopt;
  if (!axes) return node.Return("_requant_dynamic_slice", inputs);

  OpenInts begin(*std::max_element(axes->begin(), axes->end()) + 1);
  OpenInts end = begin;
  OpenInts step = begin;
  for (size_t i = 0; i < count; ++i) {
    const int64_t axis = (*axes)[i];
    if ((*starts)[i] > -INT32_MAX) begin[axis] = (*starts)[i];
    if ((*ends)[i] < INT32_MAX) end[axis] = (*ends)[i];
    step[axis] = (*steps)[i];
  }
  node.Return("slice", {inputs[0]}, {{"begin", begin}, {"end", end}, {"step", step}});
}

void Pad(NodeImport& node) {
  AttrTexts attrs{{"mode", node.attr<std::string>("mode", "constant")}};
  Edges inputs{node.input(0), ListInput(node, 1, "pads"), ListInput(node, 3, "axes")};
  const std::optional<Tensor> value = node.has_input(2)
                                          ? node.constant(node.input(2))
                                          : Tensor({}, std::vector{node.attr("value", 0.0F)});
  // Exporters write an empty tensor for no value. dmlc reads no infinity, and rounds large
  // integers.
  const double number = value && value->size() == 1 ? value->ToVector<double>()[0] : 0;
  if (value && value->size() <= 1 && std::abs(number) <= INT32_MAX) {
    attrs.emplace("constant_value", number);
  } else {
    attrs.emplace("use_value", true);
    inputs.push_back(node.has_input(2) ? node.input(2) : node.Constant(*value));
  }
  const std::optional<Ints> pads = ConstantList(node, inputs[1]);
  const size_t count = pads ? pads->size() / 2 : 0;
  const bool is_plain = inputs.size() == 3 && count > 0 && pads->size() == 2 * count;
  const std::optional<Ints> axes = is_plain ? AxesFromStart(node, inputs[2], count) : std::nullopt;
  const std::optional<int> rank =
      axes && node.has_input(3) ? node.rank(inputs[0]) : static_cast<int>(count);
  if (!axes || !rank || *std::max_element(axes->begin(), axes->end()) >= *rank) {
    return node.Return("_requant_dynamic_pad", inputs, attrs);
  }
  Ints widths(2 * static_cast<size_t>(*rank));
  for (size_t i = 0; i < count; ++i) {
    widths[2 * (*axes)[i]] = (*pads)[i];
    widths[2 * (*axes)[i] + 1] = (*pads)[count + i];
  }
  attrs.emplace("pad_width", widths);
  node.Return("Pad", {inputs[0]}, attrs);
}

void CenterCropPad(NodeImport& node) {
  node.Return("_requant_center_crop_pad",
              {node.input(0), node.input(1), node.Vector(node.attr<Ints>("axes", {}))});
}

const ImportTable kPartImports{{"Concat", Concat},
                               {"Split", Split},
                               {"Slice", Slice},
                               {"Pad", Pad},
                               {"CenterCropPad", CenterCropPad}};

}  // namespace
}  // namespace requant::onnx
