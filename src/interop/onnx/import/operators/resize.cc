// Resize, and Upsample that came before it.

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

/// Until opset 10, there was one way to place the results. Upsample only enlarges.
void Upsample(NodeImport& node) {
  const std::string mode = node.attr<std::string>("mode", "nearest");
  const auto listed = node.attr<std::vector<float>>("scales");
  const Edge scales = listed
                          ? node.Constant(Tensor({static_cast<int64_t>(listed->size())}, *listed))
                          : node.input(1);
  node.Return("_requant_resize", {node.input(0), scales},
              {{"mode", mode == "bilinear" ? "linear" : mode},
               {"coordinate_transformation_mode", "asymmetric"},
               {"nearest_mode", node.op_type() == "Upsample" ? "floor" : "floor_if_enlarging"}});
}

/// Opset 11 cannot leave out an input before another, and gives an empty one instead.
bool IsGiven(const NodeImport& node, int input) {
  if (!node.has_input(input)) return false;
  const std::optional<Tensor> value = node.constant(node.input(input));
  return !value || value->size() > 0;
}

void Resize(NodeImport& node) {
  enum Input { kData, kRoi, kScales, kSizes };
  if (node.opset() < 11) return Upsample(node);
  const bool by_sizes = IsGiven(node, kSizes);
  if (!by_sizes && !IsGiven(node, kScales)) Fail("it has neither scales nor sizes");
  AttrTexts attrs{{"by_sizes", by_sizes},
                  {"axes", node.attr<Ints>("axes", {})},
                  {"antialias", node.flag("antialias")},
                  {"exclude_outside", node.flag("exclude_outside")},
                  {"cubic_coeff_a", node.attr("cubic_coeff_a", -0.75F)},
                  {"extrapolation_value", node.attr("extrapolation_value", 0.0F)}};
  for (const char* name :
       {"mode", "nearest_mode", "coordinate_transformation_mode", "keep_aspect_ratio_policy"}) {
    if (const auto value = node.attr<std::string>(name)) attrs.emplace(name, *value);
  }
  Edges inputs{node.input(kData), node.input(by_sizes ? kSizes : kScales)};
  if (node.attr<std::string>("coordinate_transformation_mode") == "tf_crop_and_resize") {
    inputs.push_back(node.input(kRoi));
  }
  node.Return("_requant_resize", inputs, attrs);
}

const ImportTable kResizeImports{{"Resize", Resize}, {"Upsample", Upsample}};

}  // namespace
}  // namespace requant::onnx
