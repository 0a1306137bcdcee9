// Every quantized operator becomes dequantize -> float operator -> quantize, which is what it is
// defined as. LowerLinearQuantization then puts all forms on the int8 kernels alike.

#include "interop/onnx/import/node_import.h"
#include "interop/onnx/import/operators/softmax.h"

namespace requant::onnx {
namespace {

Edge ZeroPoint(NodeImport& node, int input, DType dtype) {
  return node.has_input(input) ? node.input(input) : node.Scalar(0, dtype);
}

/// With one scale and one zero point, the axis does not count.
Edge Linear(NodeImport& node, const char* op, const Edges& inputs, int64_t axis,
            int64_t block_size = 0) {
  const auto is_one_number = [&](Edge edge) {
    if (node.producer(edge).Is("_requant_range_to_linear")) return true;
    const std::optional<Shape> shape = node.usual_shape(edge);
    return shape && shape->size() == 1;
  };
  AttrTexts attrs;
  if (!is_one_number(inputs[1]) || !is_one_number(inputs[2])) {
    attrs.emplace("axis", axis);
    if (block_size != 0) attrs.emplace("block_size", block_size);
  }
  return node.Emit(op, inputs, attrs);
}

Edge Dequantized(NodeImport& node, Edge codes, Edge scale, int zero_point, int64_t axis = 1,
                 int64_t block_size = 0) {
  return Linear(node, "_requant_dequantize_linear",
                {codes, scale, ZeroPoint(node, zero_point, node.dtype(codes))}, axis, block_size);
}

/// Of an input that its scale and zero point follow.
Edge Operand(NodeImport& node, int input, int64_t axis = 1) {
  return Dequantized(node, node.input(input), node.input(input + 1), input + 2, axis);
}

/// By the input `scale` and the zero point after it, which is by default of `dtype`.
void ReturnQuantized(NodeImport& node, Edge result, int scale, DType dtype, int64_t axis = 1,
                     int64_t block_size = 0) {
  const Edge zero_point = ZeroPoint(node, scale + 1, dtype);
  if (node.dtype(zero_point) == DType::kInt32)
    Fail(ErrorKind::kUnsupported, "int32 is not supported as the result's type");
  node.SetOutput(0, Linear(node, "_requant_quantize_linear",
                           {result, node.input(scale), zero_point}, axis, block_size));
}

void QuantizeLinear(NodeImport& node) {
  node.Ignore({"saturate", "precision"});  // For float types other than float32.
  const int64_t type = node.attr<int64_t>("output_dtype", 0);
  ReturnQuantized(node, node.input(0), 1, type == 0 ? DType::kUint8 : ComputedType(type),
                  node.attr<int64_t>("axis", 1), node.attr<int64_t>("block_size", 0));
}

void DequantizeLinear(NodeImport& node) {
  node.Ignore({"output_dtype"});
  node.SetOutput(0,
                 Dequantized(node, node.input(0), node.input(1), 2, node.attr<int64_t>("axis", 1),
                             node.attr<int64_t>("block_size", 0)));
}

/// Codes, scale and zero point.
Edges QuantizedInOwnRange(NodeImport& node, Edge data) {
  if (node.dtype(data) != DType::kFloat32) Fail("its input must be of a float type");
  const Edges codes = node.EmitAll("_contrib_quantize_v2", {data}, {{"out_type", "uint8"}});
  const Edges linear = node.EmitAll("_requant_range_to_linear", {codes[1], codes[2]});
  return {codes[0], linear[0], linear[1]};
}

void DynamicQuantizeLinear(NodeImport& node) {
  const Edges outputs = QuantizedInOwnRange(node, node.input(0));
  for (int index = 0; index < 3; ++index) node.SetOutput(index, outputs[index]);
}

/// An int32 bias counts steps of the product of the scales in inputs 1 and 4.
Edge Bias(NodeImport& node, int input) {
  if (!node.has_input(input)) return {};
  const Edge scale = node.Emit("broadcast_mul", {node.input(1), node.input(4)});
  return Dequantized(node, node.input(input), scale, node.num_inputs(), -1);
}

void QLinearConv(NodeImport& node) {
  const Edge result = node.Delegate("Conv", {Operand(node, 0), Operand(node, 3, 0), Bias(node, 8)});
  ReturnQuantized(node, result, 6, node.dtype(node.input(0)));
}

void QLinearMatMul(NodeImport& node) {
  const Edge result = node.Delegate("MatMul", {Operand(node, 0, -2), Operand(node, 3, -1)});
  ReturnQuantized(node, result, 6, node.dtype(node.input(0)), -2);
}

void QGemm(NodeImport& node) {
  const int64_t transposed = node.attr<int64_t>("transB", 0);
  const float alpha = node.attr("alpha", 1.0F);
  const Edge result = node.EmitOnnx(
      "Gemm", {Operand(node, 0), Operand(node, 3, transposed != 0 ? 0 : 1), Bias(node, 6)},
      {{"alpha", alpha},
       {"beta", alpha},
       {"transA", node.attr<int64_t>("transA", 0)},
       {"transB", transposed}});
  if (!node.has_input(7)) return node.SetOutput(0, result);
  ReturnQuantized(node, result, 7, node.dtype(node.input(0)));
}

/// MatMulInteger and ConvInteger: the same with scales of 1, and an int32 result.
Translation IntegerProduct(const std::string& op_type, int64_t data_axis, int64_t weight_axis) {
  return [=](NodeImport& node) {
    const Edge one = node.Scalar(1);
    const Edge sums =
        node.Delegate(op_type, {Dequantized(node, node.input(0), one, 2, data_axis),
                                Dequantized(node, node.input(1), one, 3, weight_axis)});
    node.Return("_requant_quantize_linear", {sums, one, node.Scalar(0, DType::kInt32)});
  };
}

/// The int8 kernels take no zero points by row, nor those that are fed. Sums in float32 would lose
/// their last digits, so these are multiplied in int32.
void MatMulInteger(NodeImport& node) {
  const auto is_fed = [&](int input) {
    return node.has_input(input) && node.producer(node.input(input)).is_input();
  };
  const bool is_by_row =
      node.has_input(2) && node.usual_shape(node.input(2)).value_or(Shape()).size() > 1;
  if (!is_by_row && !is_fed(2) && !is_fed(3)) return IntegerProduct("MatMul", -2, -1)(node);
  const auto whole = [&](int input) {
    return node.Emit("Cast", {node.input(input)}, {{"dtype", DType::kInt32}});
  };
  Edges operands{whole(0), whole(1)};
  for (const int side : {0, 1}) {
    if (!node.has_input(2 + side)) continue;
    Edge zero = whole(2 + side);
    if (side == 0 && node.rank(zero) == 1 && node.rank(operands[0]) != 1)
      zero = node.Emit("expand_dims", {zero}, {{"axis", 1}});
    operands[side] = node.Emit("broadcast_sub", {operands[side], zero});
  }
  node.SetOutput(0, node.EmitOnnx("MatMul", operands));
}

void ReturnProduct(NodeImport& node, Edge left, Edge right, int bias) {
  if (!node.has_input(bias)) return node.SetOutput(0, node.EmitOnnx("MatMul", {left, right}));
  if (node.rank(right) == 2)
    return node.SetOutput(0, node.EmitOnnx("Gemm", {left, right, node.input(bias)}));
  node.Return("broadcast_add", {node.EmitOnnx("MatMul", {left, right}), node.input(bias)});
}

void MatMulIntegerToFloat(NodeImport& node) {
  ReturnProduct(node, Dequantized(node, node.input(0), node.input(2), 4, -1),
                Dequantized(node, node.input(1), node.input(3), 5, -1), 6);
}

void DynamicQuantizeMatMul(NodeImport& node) {
  const Edge left =
      node.Emit("_requant_dequantize_linear", QuantizedInOwnRange(node, node.input(0)));
  ReturnProduct(node, left, Operand(node, 1, -1), 4);
}

/// An operator whose inputs are so many operands, and then the result's scale and zero point.
Translation QLinear(const std::string& op_type, int count) {
  return [=](NodeImport& node) {
    Edges operands(count);
    for (int index = 0; index < count; ++index) operands[index] = Operand(node, 3 * index);
    ReturnQuantized(node, node.Delegate(op_type, operands), 3 * count, node.dtype(node.input(0)));
  };
}

Translation QLinearPool(const std::string& op_type) {
  return [=](NodeImport& node) {
    if (node.flag("channels_last")) {
      Fail(ErrorKind::kUnsupported,
           "channels_last is not supported. Use the model as it was before ONNX Runtime optimized "
           "it");
    }
    QLinear(op_type, 1)(node);
  };
}

void QLinearSoftmax(NodeImport& node) {
  const Edge data = Operand(node, 0);
  const int64_t axis = node.attr<int64_t>("axis", -1);
  const Edge result = EmitSoftmax(node, "softmax", data, axis, node.attr<int64_t>("opset", 13));
  ReturnQuantized(node, result, 3, node.dtype(node.input(0)));
}

void QLinearConcat(NodeImport& node) {
  Edges parts;
  for (int input = 2; input < node.num_inputs(); input += 3) parts.push_back(Operand(node, input));
  ReturnQuantized(node, node.Delegate("Concat", parts), 0, node.dtype(node.input(2)));
}

void QLinearWhere(NodeImport& node) {
  const Edge result = node.EmitOnnx("Where", {node.input(0), Operand(node, 1), Operand(node, 4)});
  ReturnQuantized(node, result, 7, node.dtype(node.input(1)));
}

const ImportTable kQuantizedImports{
    {"QuantizeLinear", QuantizeLinear},
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"QLinearConv", QLinearConv},
    {"QLinearMatMul", QLinearMatMul},
    {"ConvInteger", IntegerProduct("Conv", 1, 0)},
    {"MatMulInteger", MatMulInteger},
    {"com.microsoft.QuantizeLinear", QuantizeLinear},
    {"com.microsoft.DequantizeLinear", DequantizeLinear},
    {"com.microsoft.QGemm", QGemm},
    {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"com.microsoft.QLinearAdd", QLinear("Add", 2)},
    {"com.microsoft.QLinearMul", QLinear("Mul", 2)},
    {"com.microsoft.QLinearSigmoid", QLinear("Sigmoid", 1)},
    {"com.microsoft.QLinearLeakyRelu", QLinear("LeakyRelu", 1)},
    {"com.microsoft.QLinearAveragePool", QLinearPool("AveragePool")},
    {"com.microsoft.QLinearGlobalAveragePool", QLinearPool("GlobalAveragePool")},
    {"com.microsoft.QLinearSoftmax", QLinearSoftmax},
    {"com.microsoft.QLinearConcat", QLinearConcat},
    {"com.microsoft.QLinearWhere", QLinearWhere},
};

}  // namespace
}  // namespace requant::onnx
