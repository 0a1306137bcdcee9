#pragma once

// What it takes to save a model in another format, and be sure of the result.

#include <optional>
#include <string>
#include <vector>

#include "requant/model.h"

namespace requant {

/// Throws if it is plain already that the float model, once quantized for the target, cannot be
/// saved to this path. So long work need not come first.
void CheckCanSave(const Model& model, Target target, const std::string& path);

/// What the user should know of the file that Save writes to this path, though it is right.
std::vector<std::string> SaveWarnings(const Model& model, const std::string& path);

/// The model's inputs with extents in place of the open ones, for one small sample that suits it.
/// Nothing if the model says too little of its inputs.
std::optional<std::vector<TensorInfo>> SampleInputs(const Model& model);

}  // namespace requant
