#pragma once

#include <onnx/onnx_pb.h>

#include <vector>

namespace requant::fuzz {

/// Small models that between them hold every operator that is read, and every kind of structure.
const std::vector<::onnx::ModelProto>& OnnxSeeds();

/// Repeats or drops a tensor's elements until they fit its shape, if that is small.
void FitElements(::onnx::TensorProto& tensor);

}  // namespace requant::fuzz
