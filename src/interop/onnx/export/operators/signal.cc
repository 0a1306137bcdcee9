// Spectra and noise.

#include "interop/onnx/export/operators/positions.h"
#include "interop/onnx/export/opset.h"

namespace requant::onnx {
namespace {

/// An input that holds one whole number, as an int64 of rank 0.
Value WholeInput(Translation& t, int input) {
  if (t.constant(input).has_data()) return Whole(t, t.constant(input).ToVector<int64_t>().at(0));
  return ReshapeTo(t, t.InputAs(input, DType::kInt64), t.List({}));
}

Values Dft(Translation& t) {
  Values inputs{t.input(0)};
  if (!IsLeftOut(t, 1)) inputs.push_back(WholeInput(t, 1));
  Attributes attributes{{"inverse", int64_t{t.Flag("inverse")}},
                        {"onesided", int64_t{t.Flag("onesided")}}};
  if (t.constant(2).has_data()) {
    attributes["axis"] = t.constant(2).ToVector<int64_t>().at(0);
  } else {
    inputs.resize(2);
    inputs.push_back(WholeInput(t, 2));
    attributes[kLeastOpsetNote] = int64_t{20};
  }
  return {t.Emit("DFT", inputs, attributes)};
}

Values Stft(Translation& t) {
  return {t.Emit("STFT", {t.input(0), WholeInput(t, 1), t.input(2)},
                 {{"onesided", int64_t{t.Flag("onesided")}}})};
}

/// The node's own seed is written, so that the file gives the same numbers when it is read again.
/// Other runtimes have no use for the keys: their generators move on by themselves.
Values Noise(Translation& t) {
  const char* op = t.Text("distribution") == "normal" ? "RandomNormalLike" : "RandomUniformLike";
  return {t.Emit(op, {t.Emit("ConstantOfShape", {t.input(0)})},
                 {{"seed", t.Has("seed") ? t.Float("seed") : 0.0F}})};
}

}  // namespace

REQUANT_EXPORT({"_requant_dft", Dft}, {"_requant_stft", Stft}, {"_requant_random", Noise});

}  // namespace requant::onnx
