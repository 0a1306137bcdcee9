#pragma once

// The arrays of --input.

#include "arguments/arguments.h"
#include "requant/tensor.h"

namespace requant::cli {

/// The empty name stands for the model's only input.
Feed ReadInputs(const Arguments& args);

/// Naming a variable's shape makes it an input, even where it feeds a layer's weight.
ShapesByName WithShapesOf(const Feed& feed, ShapesByName shapes);

}  // namespace requant::cli
