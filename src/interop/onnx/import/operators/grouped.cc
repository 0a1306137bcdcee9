// ONNX Runtime's operators for weights in blocks. The codes never become floats.

#include "core/dtype.h"
#include "graph_pass/quantize/grouped_nodes.h"
#include "interop/onnx/file/nibbles.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

int ReadBits(NodeImport& node) {
  const auto bits = node.attr<int64_t>("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) {
    Fail(ErrorKind::kUnsupported, "{} bits are not supported. Quantize it to 2, 4 or 8", bits);
  }
  return static_cast<int>(bits);
}

/// A constant input, as a matrix of this shape.
Tensor MatrixInput(NodeImport& node, int input, const char* what, int64_t rows, int64_t cols) {
  const Tensor value = node.RequireConstant(input);
  if (value.size() % rows != 0 || value.size() / rows != cols) {
    Fail("its {} are {}, but its attributes call for {} rows of {}. Export the model again", what,
         value.shape(), rows, cols);
  }
  return value.Reshaped({rows, cols});
}

/// Rows of so many codes each, which share bytes from the low bits on.
Tensor PackedInput(NodeImport& node, int input, const char* what, int64_t rows, int64_t cols,
                   int bits) {
  if (node.dtype(node.input(input)) != DType::kUint8) {
    Fail("its {} are {}, but must be uint8", what, node.dtype(node.input(input)));
  }
  const int64_t row_bytes = CeilDiv<int64_t>(cols * bits, 8);
  const Tensor packed = MatrixInput(node, input, what, rows, row_bytes);
  Tensor codes(DType::kUint8, {rows, cols});
  for (int64_t row = 0; row < rows; ++row) {
    kernel::SpreadCodes(packed.data<uint8_t>() + row * row_bytes, bits, cols,
                        codes.data<uint8_t>() + row * cols);
  }
  return codes;
}

Tensor MiddleCode(int bits) { return {Shape(), std::vector<int32_t>{1 << (bits - 1)}}; }

void RequireBlockSize(int64_t size) {
  if (size < kernel::kLeastGroup || size > INT32_MAX || (size & (size - 1)) != 0) {
    Fail("its block_size is {}, but must be a power of two from 16 on", size);
  }
}

/// `form` is the float node.
Edge EmitGrouped(NodeImport& node, const Node& form, Edge data, const BlockedMatrix& matrix,
                 std::optional<Edge> bias = {}) {
  const kernel::GroupedWeights weights = ToGroups(matrix);
  const Node grouped = GroupedFormOf(form, weights, bias.has_value());
  Edges inputs{data, node.Constant(weights.codes)};
  if (bias) inputs.push_back(*bias);
  inputs.push_back(node.Constant(weights.grids));
  return node.Emit(grouped.op->name, inputs, {grouped.attrs.begin(), grouped.attrs.end()});
}

void MatMulNBits(NodeImport& node) {
  enum Input { kRows, kCodes, kScales, kZeroPoints, kBlockOfColumn, kBias };
  node.Ignore({"accuracy_level"});  // The data always has 8 bits.
  const int bits = ReadBits(node);
  const auto rows = node.RequireAttr<int64_t>("N");
  const auto cols = node.RequireAttr<int64_t>("K");
  const auto block_size = node.RequireAttr<int64_t>("block_size");
  RequireBlockSize(block_size);
  if (rows < 1 || cols < 1 || rows > INT32_MAX || cols > INT32_MAX) {
    Fail("N is {} and K is {}, but both must be from 1 to {}", rows, cols, INT32_MAX);
  }
  if (node.attr<int64_t>("weight_prepacked", 0) != 0) {
    Fail(ErrorKind::kUnsupported,
         "weights that are packed for a GPU are not supported. Export the model for the CPU");
  }
  if (node.has_input(kBlockOfColumn)) {
    const Ints given = MatrixInput(node, kBlockOfColumn, "g_idx", 1, cols).ToVector<int64_t>();
    for (int64_t col = 0; col < cols; ++col) {
      if (given[col] == col / block_size) continue;
      Fail(ErrorKind::kUnsupported,
           "a g_idx that reorders the columns is not supported. Quantize the float model without "
           "act-order, or with requant");
    }
  }
  const int64_t blocks = CeilDiv(cols, block_size);
  BlockedMatrix matrix{PackedInput(node, kCodes, "weights", rows, blocks * block_size, bits),
                       MatrixInput(node, kScales, "scales", rows, blocks), MiddleCode(bits), cols,
                       block_size};
  if (node.has_input(kZeroPoints)) {
    matrix.zero_points = node.dtype(node.input(kZeroPoints)) == DType::kFloat32
                             ? MatrixInput(node, kZeroPoints, "zero points", rows, blocks)
                             : PackedInput(node, kZeroPoints, "zero points", rows, blocks, bits);
  }
  const Node form = Node::Call("FullyConnected", "",
                               {{"num_hidden", std::to_string(rows)}, {"flatten", "False"}});
  node.SetOutput(
      0, EmitGrouped(node, form, node.input(kRows), matrix,
                     node.has_input(kBias) ? std::optional(node.input(kBias)) : std::nullopt));
}

/// The file's reader has widened int4 and uint4 to a byte each.
void GatherBlockQuantized(NodeImport& node) {
  enum Input { kTable, kIndices, kScales, kZeroPoints };
  const bool is_packed = !node.flag(kWidenedNote);
  const int bits = ReadBits(node);
  const auto block_size = node.attr<int64_t>("block_size", 128);
  RequireBlockSize(block_size);
  Tensor codes = node.RequireConstant(kTable);
  const int rank = codes.shape().rank();
  if (rank < 1 || codes.size() == 0 || !Is8Bit(codes.dtype())) {
    Fail("its data is {} {}, but must be codes of 4 or 8 bits", codes.dtype(), codes.shape());
  }
  const auto axis_of = [&](const char* name, int64_t otherwise) {
    const int64_t axis = node.attr<int64_t>(name, otherwise);
    if (axis < -rank || axis >= rank)
      Fail("its {} is {}, but its data is {}", name, axis, codes.shape());
    return axis < 0 ? axis + rank : axis;
  };
  const int64_t gather_axis = axis_of("gather_axis", 0);
  const int64_t quantize_axis = axis_of("quantize_axis", 1);
  const Tensor scales = node.RequireConstant(kScales);
  Tensor zero_points = is_packed ? MiddleCode(bits) : Tensor(Shape(), std::vector<int32_t>{0});
  if (is_packed) {
    Shape shape = codes.shape();
    const int64_t rows = shape.size(0, rank - 1);
    shape[rank - 1] *= 8 / bits;
    if (quantize_axis != rank - 1) Fail("uint8 data must be quantized along its last axis");
    codes = PackedInput(node, kTable, "codes", rows, shape.back(), bits).Reshaped(shape);
    shape[rank - 1] = CeilDiv(shape.back(), block_size);
    if (node.has_input(kZeroPoints)) {
      zero_points =
          PackedInput(node, kZeroPoints, "zero points", rows, shape.back(), bits).Reshaped(shape);
    }
  } else if (node.has_input(kZeroPoints)) {
    zero_points = node.RequireConstant(kZeroPoints);
  }
  // LowerBlockedWeights turns a table of rows into groups.
  const Edge table = node.Emit(
      "_requant_dequantize_linear",
      {node.Constant(codes), node.Constant(scales), node.Constant(zero_points.As(codes.dtype()))},
      {{"axis", quantize_axis}, {"block_size", block_size}});
  node.SetOutput(0,
                 node.EmitOnnx("Gather", {table, node.input(kIndices)}, {{"axis", gather_axis}}));
}

const ImportTable kGroupedImports{{"com.microsoft.MatMulNBits", MatMulNBits},
                                  {"com.microsoft.GatherBlockQuantized", GatherBlockQuantized}};

}  // namespace
}  // namespace requant::onnx
