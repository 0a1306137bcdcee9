// Recurrent layers. MXNet's RNN has been split into them by now.

#include "operator/recurrent/recurrent.h"

#include "interop/onnx/export/translation.h"

namespace requant::onnx {
namespace {

/// "" if the node does not take it.
Value InputNamed(Translation& t, const std::string& name) {
  const std::optional<int> input = FindInput(t.node, name);
  if (!input) return "";
  if (name == "sequence_length") return t.InputAs(*input, DType::kInt32);
  const std::optional<int> range = FindInput(t.node, "min_" + name);
  if (!range) return t.input(*input);

  // DequantizeLinear has scales along one axis only, so the directions share that for a moment.
  const Tensor codes = t.constant(*input);
  const Tensor min = t.constant(*range);
  const Tensor max = t.constant(*range + 1);
  if (!codes.has_data() || !min.has_data() || !max.has_data()) Fail("{} is no constant", name);
  const Shape& shape = codes.shape();
  const int64_t rows = min.size();
  const Value real = t.Emit("DequantizeLinear",
                            {t.Constant(codes.Reshaped({rows, shape.back()})),
                             t.Constant(Tensor({rows}, RowScales({codes, min, max})))},
                            {{"axis", int64_t{0}}});
  return t.Reshape(real, {shape.begin(), shape.end()});
}

Attributes CellAttributes(const Translation& t) {
  const auto& param = t.node.param<RecurrentParam>();
  if (param.cell_min || param.cell_max) {
    Fail("ONNX's LSTM cannot clip its cell. Save the model as NAME-symbol.json");
  }
  Attributes attributes{{"hidden_size", t.extent(2, 1) / param.mode},
                        {"direction", t.Text("direction")}};
  if (!param.activations.empty()) attributes["activations"] = Words(param.activations);
  if (!param.activation_alpha.empty()) attributes["activation_alpha"] = param.activation_alpha;
  if (!param.activation_beta.empty()) attributes["activation_beta"] = param.activation_beta;
  if (param.clip) attributes["clip"] = *param.clip;
  if (param.input_forget) attributes["input_forget"] = int64_t{1};
  if (param.linear_before_reset) attributes["linear_before_reset"] = int64_t{1};
  return attributes;
}

enum OnnxInput { kSequence, kWeight, kHiddenWeight, kBias, kLengths, kState };

/// Moves the first state into the data: it becomes more inputs at each sequence's first step, which
/// meet the hidden weights there.
void FeedStateAsData(Translation& t, Values& in) {
  const auto& param = t.node.param<RecurrentParam>();
  const Value zero = t.Scalar(0, DType::kInt64);
  const Value one = t.Scalar(1, DType::kInt64);
  const Value count = t.Squeeze(t.Extent(in[kSequence], 0), {0});
  const Value steps = t.Unsqueeze(t.Emit("Range", {zero, count, one}), {1, 2});
  const Value lengths =
      in[kLengths].empty() ? count : t.Unsqueeze(t.Cast(in[kLengths], DType::kInt64), {1});
  Values data{in[kSequence]};
  Values weights{in[kWeight]};
  for (int64_t direction = 0; direction < param.directions(); ++direction) {
    const Value first =
        CellOf(param, direction).runs_backwards ? t.Emit("Sub", {lengths, one}) : zero;
    const Value is_first = t.Cast(t.Emit("Equal", {steps, first}), DType::kFloat32);
    data.push_back(t.Emit("Mul", {is_first, t.Slice(in[kState], 0, direction, direction + 1)}));
    std::vector<float> is_own(param.directions());
    is_own[direction] = 1;
    const Value own = t.Constant(Tensor({param.directions(), 1, 1}, is_own));
    weights.push_back(t.Emit("Mul", {in[kHiddenWeight], own}));
  }
  in[kSequence] = t.Emit("Concat", data, {{"axis", int64_t{2}}});
  in[kWeight] = t.Emit("Concat", weights, {{"axis", int64_t{2}}});
  in[kState] = "";
}

Values Recurrent(Translation& t) {
  Values in{t.input(0), InputNamed(t, "weight"), InputNamed(t, "hidden_weight")};
  for (const std::string& name : kOnnxRecurrentInputs) in.push_back(InputNamed(t, name));
  // ONNX's LSTM has no projection. Its state is ours before the projection, which so joins the
  // hidden weights, and is applied to the results afterwards.
  const Value projection = InputNamed(t, "projection_weight");
  const Value first_state = in[kState];
  const Value lengths = in[kLengths];
  if (!projection.empty()) {
    if (!in[kState].empty()) FeedStateAsData(t, in);
    in[kHiddenWeight] = t.Emit("MatMul", {in[kHiddenWeight], projection});
  }
  while (in.back().empty()) in.pop_back();

  const std::string mode = t.Text("mode");
  Values out =
      t.EmitMany(t.node.num_outputs, mode == "lstm" ? "LSTM" : (mode == "gru" ? "GRU" : "RNN"), in,
                 CellAttributes(t));
  for (int index = 0; index < 2 && !projection.empty(); ++index) {
    out[index] = t.Emit("MatMul", {out[index], t.Transpose(projection, {0, 2, 1})});
  }
  if (!projection.empty() && !first_state.empty() && !lengths.empty()) {
    // An empty sequence has no step at which its first state would enter.
    const Value is_empty = t.Emit("Equal", {lengths, t.Scalar(0, DType::kInt32)});
    out[1] = t.Emit("Where", {t.Unsqueeze(is_empty, {1}), first_state, out[1]});
  }
  out[0] = t.Reshape(t.Transpose(out[0], {0, 2, 1, 3}), {0, 0, -1});
  return out;
}

}  // namespace

REQUANT_EXPORT({kRecurrentOp, Recurrent}, {kQuantizedRecurrentOp, Recurrent});

}  // namespace requant::onnx
