// Spectra, and the windows and filters that go with them.

#include <cmath>

#include "interop/onnx/import/operators/lists.h"

namespace requant::onnx {
namespace {

void DiscreteFourierTransform(NodeImport& node) {
  const int64_t axis = node.opset() < 20 ? node.attr<int64_t>("axis", 1) : -2;
  node.Return("_requant_dft",
              {node.input(0), node.has_input(1) ? node.input(1) : node.Vector({}),
               node.has_input(2) ? node.input(2) : node.Constant(Tensor({}, Ints{axis}))},
              {{"inverse", node.flag("inverse")}, {"onesided", node.flag("onesided")}});
}

void ShortTimeFourierTransform(NodeImport& node) {
  Edge signal = node.input(0);
  // PyTorch leaves out the last axis of a real signal.
  if (node.rank(signal) != 3) signal = node.Emit("Reshape", {signal}, {{"shape", Ints{0, 0, -1}}});
  const Edge length =
      node.has_input(3) ? AsList(node, node.input(3)) : ExtentList(node, signal, 1, 2);
  Edge window =
      node.has_input(2) ? node.input(2) : node.EmitOnnx("Expand", {node.Scalar(1), length});
  // This refuses a window of another length.
  if (node.has_input(2) && node.has_input(3)) window = node.EmitOnnx("Reshape", {window, length});
  node.Return("_requant_stft", {signal, node.input(1), window},
              {{"onesided", node.flag("onesided", true)}});
}

Edge CastTo(NodeImport& node, Edge edge, DType dtype) {
  return node.EmitOnnx("Cast", {edge}, {{"to", int64_t{ElementType(dtype)}}});
}

void ReturnInOutputType(NodeImport& node, Edge result) {
  const auto type = node.attr<int64_t>("output_datatype", ElementType(DType::kFloat32));
  node.SetOutput(0, CastTo(node, result, ComputedType(type)));
}

/// The sum of weights[k] * cos(k * angle), for angles that go once around.
void ReturnCosineWindow(NodeImport& node, const std::vector<double>& weights) {
  const Edge size = AsList(node, node.input(0));
  const Edge period =
      node.EmitOnnx("Sub", {size, node.Vector({node.flag("periodic", true) ? 0 : 1})});
  const Edge steps = CastTo(node, CountUpTo(node, size), DType::kFloat32);
  const Edge turns = node.Emit("broadcast_div", {steps, CastTo(node, period, DType::kFloat32)});
  Edge sum = node.Scalar(weights[0]);
  for (size_t k = 1; k < weights.size(); ++k) {
    const Edge angles = node.Emit("_mul_scalar", {turns}, {{"scalar", 2 * M_PI * k}});
    const Edge wave =
        node.Emit("_mul_scalar", {node.Emit("cos", {angles})}, {{"scalar", weights[k]}});
    sum = node.Emit("broadcast_add", {sum, wave});
  }
  ReturnInOutputType(node, sum);
}

void HannWindow(NodeImport& node) { ReturnCosineWindow(node, {0.5, -0.5}); }

void BlackmanWindow(NodeImport& node) { ReturnCosineWindow(node, {0.42, -0.5, 0.08}); }

void HammingWindow(NodeImport& node) {
  if (node.opset() < 29) return ReturnCosineWindow(node, {25.0 / 46, -21.0 / 46});
  ReturnCosineWindow(node, {node.attr("alpha", 0.54F), -node.attr("beta", 0.46F)});
}

/// The bins at which the triangles of a mel filter bank begin, peak and end, as int64. They are
/// evenly spaced in log(1 + hertz / 700). Since they are rounded down, this takes float64.
Edge MelCorners(NodeImport& node) {
  const auto wide = [&](Edge edge) { return CastTo(node, edge, DType::kFloat64); };
  const auto number = [&](double value) { return node.Scalar(value, DType::kFloat64); };
  const auto apply = [&](const char* op, Edge a, Edge b) { return node.EmitOnnx(op, {a, b}); };
  const Edge knee = number(700);
  const Edge one = number(1);
  const auto mel_of = [&](int input) {
    return node.EmitOnnx("Log", {apply("Add", apply("Div", wide(node.input(input)), knee), one)});
  };
  const Edge lowest = mel_of(3);
  const Edge span = apply("Sub", mel_of(4), lowest);
  const Edge count = apply("Add", AsList(node, node.input(0)), node.Scalar(2, DType::kInt64));
  const Edge step = apply("Div", span, wide(count));
  const Edge mels = apply("Add", apply("Mul", wide(CountUpTo(node, count)), step), lowest);
  const Edge hertz = apply("Mul", apply("Sub", node.EmitOnnx("Exp", {mels}), one), knee);
  const Edge scaled = apply("Mul", apply("Add", wide(node.input(1)), one), hertz);
  return CastTo(node, apply("Div", scaled, wide(node.input(2))), DType::kInt64);
}

void MelWeightMatrix(NodeImport& node) {
  const auto apply = [&](const char* op, Edge a, Edge b) { return node.EmitOnnx(op, {a, b}); };
  const Edge corners = CastTo(node, MelCorners(node), DType::kFloat32);
  const auto part = [&](int64_t begin, std::optional<int64_t> end) {
    return node.Emit("slice", {corners}, {{"begin", OpenInts{begin}}, {"end", OpenInts{end}}});
  };
  const Edge peaks = part(1, -1);
  const Edge half = apply("Div", AsList(node, node.input(1)), node.Vector({2}));
  const Edge bins =
      CastTo(node, CountUpTo(node, apply("Add", half, node.Vector({1}))), DType::kFloat32);
  const Edge past_peak = apply("Sub", node.Emit("expand_dims", {bins}, {{"axis", 1}}), peaks);
  // How far down each side a bin lies. A side is at least one bin wide.
  const auto descent = [&](Edge foot, const char* bound, float least) {
    const Edge side = node.Emit(bound, {apply("Sub", foot, peaks)}, {{"scalar", least}});
    return apply("Div", past_peak, side);
  };
  const Edge before = descent(part(0, -2), "_minimum_scalar", -1);
  const Edge after = descent(part(2, std::nullopt), "_maximum_scalar", 1);
  const Edge height = node.Emit("_rminus_scalar", {apply("Max", before, after)}, {{"scalar", 1}});
  ReturnInOutputType(node, node.Emit("relu", {height}));
}

const ImportTable kSignalImports{
    {"DFT", DiscreteFourierTransform},  {"STFT", ShortTimeFourierTransform},
    {"HannWindow", HannWindow},         {"HammingWindow", HammingWindow},
    {"BlackmanWindow", BlackmanWindow}, {"MelWeightMatrix", MelWeightMatrix}};

}  // namespace
}  // namespace requant::onnx
