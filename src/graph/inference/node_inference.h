#pragma once

// Calls one operator's rules. Binding a plan and inferring a graph's shapes both go through here.

#include <vector>

#include "requant/plugin/op_attrs.h"

namespace requant {

/// What a shape rule throws when it is told too little. It is no fault of the model.
struct UnknownShape {};

/// What InputShapes::value throws for an input without data. It is no fault of the model either.
struct UnknownValue {
  int input;
};

/// For a rule that cannot go on with an open extent.
inline int64_t RequireClosed(int64_t extent) {
  if (IsOpen(extent)) throw UnknownShape();
  return extent;
}

DTypes InferNodeTypes(const Node& node, const DTypes& inputs);

Shapes InferNodeShapes(const Node& node, InputShapes& inputs);

/// The outputs of one node for these inputs, with types and shapes but no data.
std::vector<Tensor> InferOutputs(const Node& node, const std::vector<Tensor>& inputs);

}  // namespace requant
