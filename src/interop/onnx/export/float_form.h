#pragma once

#include <optional>

#include "requant/plugin/graph.h"

namespace requant::onnx {

/// What a quantized twin computes before it rounds.
struct FloatForm {
  Node node;  ///< Without inputs.
  bool then_relu = false;
};

/// Nothing if no float operator has this twin.
std::optional<FloatForm> FloatFormOf(const Node& twin);

}  // namespace requant::onnx
