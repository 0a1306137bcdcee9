#pragma once

// What plugins need, and requant's own operators get from inner headers. Like all of plugin/, this
// header is tied to one version of requant.

#include <functional>
#include <string>
#include <vector>

#include "requant/ops.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

/// Codes with the scale and zero point that their range stands for, as the functions of
/// requant/ops.h take them. The three are a quantized operator's inputs, or its outputs.
QTensor WithRange(const Tensor& codes, const Tensor& min, const Tensor& max);

/// Edits a graph, and keeps its inputs and outputs. What is then unused is dropped. It also gets
/// graphs that are quantized, that it has edited before, or whose parameters have no values.
using Pass = std::function<void(Graph&)>;

/// From now on, `pass` runs on each model that is loaded or built, after those registered earlier.
bool RegisterPass(const std::string& name, Pass pass);

Graph WithRegisteredPasses(Graph graph);

}  // namespace requant

/// Registers a function as a pass, at namespace scope.
#define REQUANT_REGISTER_PASS(function)                      \
  [[maybe_unused]] static const bool registered_##function = \
      ::requant::RegisterPass(#function, function)
