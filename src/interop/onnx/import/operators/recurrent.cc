// LSTM, GRU and RNN, and the LSTM that ONNX Runtime's dynamic quantization writes.

#include "operator/recurrent/recurrent.h"

#include <array>

#include "core/encoding.h"
#include "graph_pass/quantize/nearest_codes.h"
#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

AttrTexts CellAttrs(NodeImport& node, const std::string& mode) {
  std::string activations;
  for (const std::string& name : node.attr<Names>("activations", {})) {
    activations.append(activations.empty() ? "" : " ").append(name);
  }
  AttrTexts attrs{{"mode", mode},
                  {"direction", node.attr<std::string>("direction", "forward")},
                  {"activations", activations}};
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (const auto values = node.attr<std::vector<float>>(name)) attrs.emplace(name, *values);
  }
  if (const auto clip = node.attr<float>("clip")) attrs.emplace("clip", *clip);
  if (mode == "lstm") attrs.emplace("input_forget", node.flag("input_forget"));
  if (mode == "gru") attrs.emplace("linear_before_reset", node.flag("linear_before_reset"));
  node.Ignore({"hidden_size"});  // The weights tell it.
  return attrs;
}

/// `weights` are the two matrices, and then their ranges if they are int8.
void ImportLayer(NodeImport& node, const std::string& mode, const Edges& weights) {
  const bool batch_first = node.flag("layout");
  const auto transposed = [&](Edge edge, const Ints& axes) {
    return node.Emit("transpose", {edge}, {{"axes", axes}});
  };
  const auto swapped = [&](Edge edge) { return batch_first ? transposed(edge, {1, 0, 2}) : edge; };

  Edges inputs{swapped(node.input(0)), weights[0], weights[1]};
  std::string given;
  for (size_t index = 0; index < kOnnxRecurrentInputs.size(); ++index) {
    const int input = static_cast<int>(index) + 3;
    if (!node.has_input(input)) continue;
    const std::string& name = kOnnxRecurrentInputs[index];
    const bool is_state = name == "state" || name == "state_cell";
    inputs.push_back(is_state ? swapped(node.input(input)) : node.input(input));
    given.append(given.empty() ? "" : " ").append(name);
  }
  inputs.insert(inputs.end(), weights.begin() + 2, weights.end());
  AttrTexts attrs = CellAttrs(node, mode);
  attrs.emplace("optional_inputs", given);
  const Edges outputs =
      node.EmitAll(weights.size() > 2 ? kQuantizedRecurrentOp : kRecurrentOp, inputs, attrs);

  const int64_t directions = attrs.at("direction").text == "bidirectional" ? 2 : 1;
  const Edge by_direction =
      node.Emit("Reshape", {outputs[0]}, {{"shape", Ints{0, 0, -4, directions, -1}}});
  node.SetOutput(0, transposed(by_direction, batch_first ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3}));
  for (int index = 1; index < static_cast<int>(outputs.size()); ++index) {
    node.SetOutput(index, swapped(outputs[index]));
  }
}

Translation FloatLayer(const std::string& mode) {
  return [=](NodeImport& node) { ImportLayer(node, mode, {node.input(1), node.input(2)}); };
}

/// From codes (directions, inputs, rows), whose scale and zero point are inputs `scale` and the
/// next, to ours and their range. They stay as they are unless the zero point takes one past int8.
std::array<Edge, 3> Int8Matrix(NodeImport& node, int input, int scale) {
  const Tensor stored = node.RequireConstant(input);
  const std::vector<float> scales = node.RequireConstant(scale).ToVector<float>();
  const std::vector<int32_t> zeros = node.RequireConstant(scale + 1).ToVector<int32_t>();
  const Shape& shape = stored.shape();
  const auto count = static_cast<int64_t>(scales.size());
  if (shape.rank() != 3 || shape.size() == 0 || zeros.size() != scales.size() ||
      (count != shape[0] && count != shape[0] * shape[2])) {
    Fail("weights {} do not fit {} scales and {} zero points", shape, count, zeros.size());
  }
  const int64_t rows = shape[0] * shape[2];
  const int64_t cols = shape[1];
  const std::vector<int32_t> codes = stored.ToVector<int32_t>();
  std::vector<float> steps(codes.size());
  std::vector<float> real(codes.size());
  std::vector<float> tops(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t range = row * count / rows;
    tops[row] = SymmetricRange(scales[range], DType::kInt8).max;
    for (int64_t col = 0; col < cols; ++col) {
      const int64_t code = codes[(row / shape[2] * cols + col) * shape[2] + row % shape[2]];
      steps[row * cols + col] = static_cast<float>(code - zeros[range]);
      real[row * cols + col] = steps[row * cols + col] * scales[range];
    }
  }
  Rounded ours{Tensor({rows, cols}, steps).As(DType::kInt8), {}, Tensor({rows}, tops)};
  if (ours.codes.ToVector<float>() != steps) {
    ours = RoundToNearest(Tensor({rows, cols}, real), {}, 0, {});
  }
  const Edge max = node.Constant(ours.max.Reshaped({shape[0], shape[2], 1}));
  return {node.Constant(ours.codes.Reshaped({shape[0], shape[2], cols})),
          node.Emit("negative", {max}), max};
}

void DynamicQuantizeLstm(NodeImport& node) {
  const auto [weight, min_weight, max_weight] = Int8Matrix(node, 1, 8);
  const auto [hidden, min_hidden, max_hidden] = Int8Matrix(node, 2, 10);
  ImportLayer(node, "lstm", {weight, hidden, min_weight, max_weight, min_hidden, max_hidden});
}

const ImportTable kRecurrentImports{{"RNN", FloatLayer("rnn")},
                                    {"GRU", FloatLayer("gru")},
                                    {"LSTM", FloatLayer("lstm")},
                                    {"com.microsoft.DynamicQuantizeLSTM", DynamicQuantizeLstm}};

}  // namespace
}  // namespace requant::onnx
