#pragma once

// The pieces from which SpellAsQdq builds.

#include <optional>
#include <string>
#include <vector>

#include "core/encoding.h"
#include "graph_pass/quantize/quantized_builder.h"

namespace requant::onnx {

struct RangeEdges {
  Edge min;
  Edge max;
};

/// Without a range, it is taken at run time, and the type must be 8-bit.
QuantizedEdge Quantize(Rewriter& rewriter, const std::string& stem, Edge real, DType dtype,
                       const std::optional<RangeEdges>& range);

/// Nothing unless the codes have a single, constant range.
std::optional<Encoding> KnownEncoding(const Rewriter& rewriter, const QuantizedEdge& codes,
                                      DType dtype);

/// Constant int8 codes with one range as uint8, which is what ONNX Runtime's kernels take as data.
std::optional<QuantizedEdge> AsUnsigned(Rewriter& rewriter, const std::string& stem,
                                        const QuantizedEdge& table);

/// Adds `layer`, which is the float form of `quantized form` and has only its data so far, with the
/// weight and the bias laid out as integer kernels take them. The last two describe the quantized
/// form's data.
Edge AddLayer(Rewriter& rewriter, const Node& quantized_op, Node layer, DType dtype,
              const std::optional<Shape>& shape);

}  // namespace requant::onnx
