#pragma once

#include <string>

#include "arguments/arguments.h"
#include "requant/model.h"

namespace requant::cli {

enum class Parameters { kRequired, kOptional };

/// In any letter case.
bool HasExtension(const std::string& path, const char* extension);
bool IsOnnxPath(const std::string& path);

Model LoadModel(const ModelFiles& files, const ShapesByName& shapes,
                Parameters parameters = Parameters::kRequired);

/// The name of the model's one input. With several, the error asks for a name after `flag`.
std::string OnlyInput(const Model& model, const std::string& flag);

/// Throws, before any work is done, if a model cannot be saved as `output` or would replace
/// `input`.
void CheckModelOutput(const std::string& output, const ModelFiles& input);

/// Throws if a further file that a command writes would replace its model or its data.
void RequireNoInput(const std::string& output, const Arguments& args);

/// Throws if a further file would replace the model or the report that the command writes.
void RequireNoOtherOutput(const std::string& output, const Arguments& args);

/// Whether both paths lead to one existing file.
bool IsSameFile(const std::string& a, const std::string& b);

}  // namespace requant::cli
