#pragma once

// The pieces from which SpellAsQdq builds. A triple is the edges of codes, minimum and maximum.

#include <optional>
#include <string>
#include <vector>

#include "core/encoding.h"
#include "graph/rewrite.h"

namespace requant::onnx {

/// Returns a triple. Without a range, it is taken at run time, and the type must be 8-bit.
std::vector<Edge> Quantize(Rewriter& rewriter, const std::string& stem, Edge real, DType dtype,
                           const std::optional<std::vector<Edge>>& range);

Edge Dequantize(Rewriter& rewriter, const std::string& stem, const std::vector<Edge>& triple);

/// Nothing unless the triple has a single, constant range.
std::optional<Encoding> KnownEncoding(const Rewriter& rewriter, const std::vector<Edge>& triple,
                                      DType dtype);

/// Constant int8 codes with one range as uint8, which is what ONNX Runtime's kernels take as data.
std::optional<std::vector<Edge>> AsUnsigned(Rewriter& rewriter, const std::string& stem,
                                            const std::vector<Edge>& triple);

/// Adds `layer`, which is the float form of `twin` and has only its data so far, with the weight
/// and the bias laid out as integer kernels take them. The last two describe the twin's data.
Edge AddLayer(Rewriter& rewriter, const Node& twin, Node layer, DType dtype,
              const std::optional<Shape>& shape);

}  // namespace requant::onnx
