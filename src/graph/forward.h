#pragma once

// What it takes to run one node. The runtime and constant folding both go by this.

#include <vector>

#include "requant/plugin/op_attrs.h"

namespace requant {

/// How many of a node's outputs are data, and not their range.
int DataOutputCount(const Node& node);

/// The layout in which the node must get each input, given the ones that they have.
std::vector<Layout> InputLayouts(const Node& node, const std::vector<Tensor>& inputs);

/// As InferOutputs, with the layouts that the node writes for inputs in the layouts it wants.
std::vector<Tensor> DescribeOutputs(const Node& node, const std::vector<Tensor>& inputs);

/// The node's FCompute as a step.
Step ComputeStep(const OpCall& call);

/// Runs a step once, with scratch memory of its own.
void RunOnce(const Step& step, const OpCall& call);

/// Whether each input has its data, or lends only its shape.
bool DecideOutputs(const Node& node, const std::vector<Tensor>& inputs);

/// Runs one node on tensors of any layout, and returns new ones.
std::vector<Tensor> Evaluate(const Node& node, std::vector<Tensor> inputs);

}  // namespace requant
