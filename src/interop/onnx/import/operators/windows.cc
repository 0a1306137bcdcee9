// Convolutions and pooling. Attributes that MXNet lacks are set only where its own will not do.

#include <algorithm>

#include "core/dtype.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

bool AllAre(const Ints& values, int64_t value) {
  return std::all_of(values.begin(), values.end(), [=](int64_t n) { return n == value; });
}

struct Window {
  Window(NodeImport& node, Ints extents)
      : kernel(std::move(extents)),
        strides(List(node, "strides", 1)),
        dilations(List(node, "dilations", 1)),
        pads(List(node, "pads", 0, 2)),
        auto_pad(node.attr<std::string>("auto_pad", "NOTSET")) {
    if (kernel.empty() || kernel.size() > 3) {
      Fail(ErrorKind::kUnsupported, "a window on {} axes is not supported, only on one to three",
           kernel.size());
    }
    if (auto_pad == "VALID") {
      std::fill(pads.begin(), pads.end(), 0);
    } else if (!is_same() && auto_pad != "NOTSET" && !auto_pad.empty()) {
      Fail("auto_pad is '{}', but must be NOTSET, VALID, SAME_UPPER or SAME_LOWER", auto_pad);
    }
  }

  Ints List(NodeImport& node, const char* name, int64_t usual, size_t per_axis = 1) const {
    Ints values = node.attr<Ints>(name, {});
    const size_t count = per_axis * kernel.size();
    if (values.empty()) values.assign(count, usual);
    const auto is_bad = [=](int64_t n) { return n < usual || n > INT32_MAX; };
    if (values.size() != count || std::any_of(values.begin(), values.end(), is_bad)) {
      Fail("{} is {}, but needs {} value(s) of at least {}", name, AttrText(values).text, count,
           usual);
    }
    return values;
  }

  bool is_same() const { return auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER"; }

  /// Turns SAME into pads, where those do not depend on the input's size.
  void SettleSame(const Ints& output_padding) {
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const int64_t span =
          (std::clamp<int64_t>(kernel[axis], 1, INT32_MAX) - 1) * dilations[axis] + 1;
      const int64_t total = std::max<int64_t>(span + output_padding[axis] - strides[axis], 0);
      pads[axis] = (total + (auto_pad == "SAME_LOWER" ? 1 : 0)) / 2;
      pads[kernel.size() + axis] = total - pads[axis];
    }
    auto_pad = "NOTSET";
  }

  AttrTexts Attrs() {
    if (is_same() && AllAre(strides, 1) && !has_target) SettleSame(Ints(kernel.size(), 0));
    AttrTexts attrs{{"kernel", kernel}, {"stride", strides}};
    if (!AllAre(dilations, 1)) attrs.emplace("dilate", dilations);
    if (is_same() || has_target) {
      attrs.emplace("auto_pad", auto_pad == "SAME_UPPER" ? "same_upper" : "same_lower");
      return attrs;
    }
    const auto middle = pads.begin() + static_cast<int64_t>(kernel.size());
    const Ints start(pads.begin(), middle);
    const Ints end(middle, pads.end());
    attrs.emplace("pad", start);
    if (end != start) attrs.emplace("pad_end", end);
    return attrs;
  }

  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;
  std::string auto_pad;
  bool has_target = false;  ///< A transposed convolution names its output's size.
};

AttrTexts TransposedAttrs(NodeImport& node, Window& window) {
  const Ints output_padding = window.List(node, "output_padding", 0);
  Ints target = node.attr<Ints>("output_shape", {});
  // Some files count the batch and the channels too.
  if (target.size() == window.kernel.size() + 2) target.erase(target.begin(), target.begin() + 2);
  window.has_target = !target.empty();
  if (window.is_same() && !window.has_target) window.SettleSame(output_padding);
  AttrTexts attrs = window.Attrs();
  attrs.emplace("adj", output_padding);
  if (window.has_target) attrs.emplace("target_shape", target);
  return attrs;
}

template <bool kTransposed>
void Conv(NodeImport& node) {
  Edges inputs{node.input(0), node.input(1)};
  if (node.has_input(2)) inputs.push_back(node.input(2));
  const std::optional<Shape> weight = node.usual_shape(inputs[1]);
  if (!weight) {
    Fail(ErrorKind::kInvalidOption,
         "the weight's shape must be known at load. Give the inputs' with {}",
         OptionName("LoadOptions::shapes"));
  }
  if (weight->rank() < 3) Fail("the weight is {}, but needs at least three axes", *weight);
  const Ints kernel(weight->begin() + 2, weight->end());
  if (node.attr<Ints>("kernel_shape", kernel) != kernel) {
    Fail("kernel_shape does not match the weight, which is {}", *weight);
  }
  Window window(node, kernel);
  AttrTexts attrs = kTransposed ? TransposedAttrs(node, window) : window.Attrs();
  const int64_t groups = node.attr<int64_t>("group", 1);
  if (groups < 1 || groups > (*weight)[0]) Fail("group is {}, but the weight {}", groups, *weight);
  attrs.insert({{"num_group", groups},
                {"num_filter", kTransposed ? (*weight)[1] * groups : (*weight)[0]},
                {"no_bias", inputs.size() == 2}});
  node.Return(kTransposed ? "Deconvolution" : "Convolution", inputs, attrs);
}

AttrTexts PoolAttrs(NodeImport& node, const std::string& type, bool is_global) {
  if (is_global) return {{"pool_type", type}, {"global_pool", true}, {"kernel", Ints{1, 1}}};
  Window window(node, node.RequireAttr<Ints>("kernel_shape"));
  const bool rounds_up = node.flag("ceil_mode") && !window.is_same() && !AllAre(window.strides, 1);
  AttrTexts attrs = window.Attrs();
  attrs.emplace("pool_type", type);
  if (rounds_up) attrs.emplace("pooling_convention", "ceil");
  if (type == "avg") attrs.emplace("count_include_pad", node.flag("count_include_pad"));
  return attrs;
}

template <bool kGlobal>
void MaxPool(NodeImport& node) {
  node.Ignore({"storage_order"});  // Of the indices, which are refused.
  const AttrTexts attrs = PoolAttrs(node, "max", kGlobal);
  const Edge data = node.input(0);
  const DType dtype = node.dtype(data);
  if (IsFloating(dtype)) return node.Return("Pooling", {data}, attrs);
  // Codes, as between QLinearConv nodes, are pooled as what they are.
  const Edge one = node.Scalar(1);
  const Edge pooled = node.Emit("Pooling", {node.EmitOnnx("DequantizeLinear", {data, one})}, attrs);
  node.SetOutput(0, node.EmitOnnx("QuantizeLinear", {pooled, one, node.Scalar(0, dtype)}));
}

template <bool kGlobal>
void AveragePool(NodeImport& node) {
  node.Return("Pooling", {node.input(0)}, PoolAttrs(node, "avg", kGlobal));
}

template <bool kGlobal>
void LpPool(NodeImport& node) {
  AttrTexts attrs = PoolAttrs(node, "lp", kGlobal);
  const int64_t power = node.attr<int64_t>("p", 2);
  attrs.emplace("p_value", power);
  node.Return("Pooling", {power % 2 == 0 ? node.input(0) : node.Emit("abs", {node.input(0)})},
              attrs);
}

const ImportTable kWindowImports{
    {"Conv", Conv<false>},
    {"ConvTranspose", Conv<true>},
    {"MaxPool", MaxPool<false>},
    {"GlobalMaxPool", MaxPool<true>},
    {"AveragePool", AveragePool<false>},
    {"GlobalAveragePool", AveragePool<true>},
    {"LpPool", LpPool<false>},
    {"GlobalLpPool", LpPool<true>},
};

}  // namespace
}  // namespace requant::onnx
