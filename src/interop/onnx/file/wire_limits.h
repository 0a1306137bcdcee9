#pragma once

#include <google/protobuf/descriptor.h>

#include <string>

namespace requant::onnx {

/// Graphs within graphs, as an If holds them. Protobuf itself gives up a little deeper.
constexpr int kDeepestSubgraph = 30;

/// Throws if `depth` is past that.
void CheckSubgraphDepth(int depth);

/// Protobuf spends up to a hundred bytes on each byte of a file, and reads a file that is cut off
/// to its end. This only skims it. Throws if it is past a limit, and returns false if it is
/// damaged.
bool SkimFile(const std::string& path, const google::protobuf::Descriptor& model);

}  // namespace requant::onnx
