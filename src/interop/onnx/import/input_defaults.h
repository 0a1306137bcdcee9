#pragma once

#include <map>
#include <string>

#include "interop/onnx/file/proto.h"

namespace requant::onnx {

/// Removes and returns the initializers that are only the defaults of inputs. One stays a constant,
/// unless `requested` names it, if its reader needs one or if the file lists its weights as inputs.
Feed TakeInputDefaults(ModelProto& model, const std::map<std::string, Shape>& requested);

}  // namespace requant::onnx
