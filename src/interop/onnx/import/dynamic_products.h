#pragma once

#include "interop/onnx/file/proto.h"

namespace requant::onnx {

/// Dynamic quantization writes a layer as Cast(MatMulInteger(a, b)) * (a_scale * b_scale), or the
/// same with ConvInteger. This spells it MatMul(Dequantize(a), Dequantize(b)), like other layers.
void RespellDynamicProducts(GraphProto& graph);

}  // namespace requant::onnx
