#pragma once

// Convolutions, transposed convolutions and fully connected layers differ only in their geometry.
// Each states that as a Layer, and shares the float, quantized and fused forwards with the others.

#include "kernel/conv/window.h"
#include "operator/common.h"

namespace requant {

struct Layer {
  WeightInfo (*info)(const Node& node);
  /// Checks the data and the weight, and returns the shape of the result.
  Shape (*infer_shape)(const Node& node, InputShapes& in);
  /// Without a shape for the data, only the kernel, stride and dilation are set.
  kernel::Window (*window)(const Node& node, const std::optional<Shape>& data);
  /// Whether data and result are images, which the kernels take channels-last.
  bool channels_last;
};

inline const Layer& LayerOf(const Node& node) { return *FamilyOf<Layer>(node); }

/// What a fused layer does besides. Only compiled graphs have such nodes.
struct FusedParam : dmlc::Parameter<FusedParam> {
  bool with_sum;
  std::optional<float> clamp_min;
  std::optional<float> clamp_max;

  Bounds bounds() const { return {clamp_min.value_or(-INFINITY), clamp_max.value_or(INFINITY)}; }

  DMLC_DECLARE_PARAMETER(FusedParam) {
    DMLC_DECLARE_FIELD(with_sum).set_default(false).describe("Adds the input `residual`.");
    DMLC_DECLARE_FIELD(clamp_min).set_default({}).describe("Then raises the result to this.");
    DMLC_DECLARE_FIELD(clamp_max).set_default({}).describe("And lowers it to this.");
  }
};

/// Whether the node is a float layer that is not fused, and so can take other weights.
inline bool IsPlainFloatLayer(const Node& node) {
  return FamilyOf<Layer>(node) != nullptr && !IsQuantized(node) &&
         node.find_param<FusedParam>() == nullptr;
}

inline bool HasResidual(const Node& node) {
  const auto* fused = node.find_param<FusedParam>();
  return fused != nullptr && fused->with_sum;
}

/// The shape of the layer's own result, with the bias checked too.
Shape LayerShape(const Node& node, InputShapes& in);
Shape LayerShape(const OpCall& call);

/// The axis of the layer's result that counts channels.
int ChannelAxis(const Node& node, const Shape& result);

int64_t MultiplyAdds(const OpCall& call, const kernel::Window& window);

/// Sets what float, quantized and fused layers share. `residual` gives that input's place.
void DescribeLayer(Op& op, const Layer& layer, int (*residual)(const Node&));

/// For Op::family: a float layer. Also registers its fused form under `fused_name`.
std::function<void(Op&)> FloatLayer(const Layer& layer, const std::string& fused_name);

}  // namespace requant
