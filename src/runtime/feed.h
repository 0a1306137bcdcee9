#pragma once

// From the caller's arrays to the inputs of a program.

#include <vector>

#include "runtime/program.h"

namespace requant {

/// Puts the feed's tensors in the program's order. Throws if one is missing, or is no input.
void OrderFeed(const Program& program, const Feed& feed, std::vector<Tensor>& inputs);

/// The type in which the program takes each of these inputs: the declared one, or else the given
/// one if the graph accepts it, or else float32.
std::vector<DType> InputTypes(const Program& program, const std::vector<Tensor>& inputs);

/// Throws if an input has another rank than it declares, since a file's operators were read for
/// that.
void RequireDeclaredRanks(const Program& program, const std::vector<Tensor>& inputs);

/// As in "data [1,3,224,224]".
std::string DescribeInputs(const Program& program, const std::vector<Tensor>& inputs);

/// To end an error about these inputs: how they could be rearranged to fit, if at all.
std::string LayoutHint(const Program& program, const std::vector<Tensor>& inputs);

/// Throws if an integer type cannot hold the values.
Tensor ConvertInput(const Node& input, const Tensor& given, DType dtype);

}  // namespace requant
