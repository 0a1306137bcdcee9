// Fourier transforms. A signal's last axis holds a real number, or a real and an imaginary part.

#include <limits>

#include "kernel/signal/fft.h"
#include "operator/tensor/moves.h"
#include "requant/plugin/parallel.h"

namespace requant {
namespace {

using kernel::Fft;

struct OnesidedParam : dmlc::Parameter<OnesidedParam> {
  bool onesided;

  DMLC_DECLARE_PARAMETER(OnesidedParam) {
    DMLC_DECLARE_FIELD(onesided).set_default(false).describe(
        "The signal is real, and the spectrum has only its first length / 2 + 1 bins.");
  }
};
REQUANT_REGISTER_PARAMETER(OnesidedParam);

struct InverseParam : dmlc::Parameter<InverseParam> {
  bool inverse;

  DMLC_DECLARE_PARAMETER(InverseParam) {
    DMLC_DECLARE_FIELD(inverse).set_default(false).describe("From a spectrum to its signal.");
  }
};
REQUANT_REGISTER_PARAMETER(InverseParam);

bool IsOnesided(const Node& node) { return node.param<OnesidedParam>().onesided; }
bool IsInverse(const Node& node) {
  const auto* param = node.find_param<InverseParam>();
  return param != nullptr && param->inverse;
}
bool GivesRealSignal(const Node& node) { return IsOnesided(node) && IsInverse(node); }

void CheckSignal(const Node& node, const Shape& signal) {
  if (signal.rank() < 2 || (MustDiffer(signal.back(), 1) && MustDiffer(signal.back(), 2))) {
    Fail("the signal {} must end in an axis of 1 or 2, for real or complex numbers", signal);
  }
  if (IsOnesided(node) && !IsInverse(node) && signal.back() == 2) {
    Fail("the signal {} is complex, so its spectrum cannot be onesided", signal);
  }
}

int64_t Positive(const Shape& list, const char* what) {
  if (list.rank() != 1 || (!IsOpen(list[0]) && list[0] < 1)) {
    Fail("{} is {}, but must be one positive number", what, list);
  }
  return list[0];
}

/// The extent of the result of a transform of this length.
int64_t BinsOf(const Node& node, int64_t length) {
  return IsOnesided(node) && !IsInverse(node) ? AddExtents(DivideExtent(length, 2), 1) : length;
}

/// Where the numbers of a line lie: `count` of them, `stride` floats apart, each of `parts` floats.
struct SignalLine {
  float* data;
  int64_t count;
  int64_t stride;
  int64_t parts;

  /// Cuts them off, or adds zeros.
  void Read(Fft::Line& line) const {
    std::fill(line.begin(), line.end(), 0);
    for (int64_t i = 0; i < std::min(count, static_cast<int64_t>(line.size())); ++i)
      line[i] = {data[i * stride], parts == 2 ? data[i * stride + 1] : 0};
  }
  void Write(const Fft::Line& line) const {
    for (int64_t i = 0; i < count; ++i) {
      data[i * stride] = static_cast<float>(line[i].real());
      if (parts == 2) data[i * stride + 1] = static_cast<float>(line[i].imag());
    }
  }
};

/// Calls `transform(index, fft, line)` for each of `count` lines.
template <class Transform>
void ForEachSignalLine(int64_t count, int64_t length, const Transform& transform) {
  if (count == 0) return;
  ParallelFor(count, GrainFor(8 * length), [&](int64_t begin, int64_t end, int) {
    Fft fft(length);
    Fft::Line line(length);
    for (int64_t index = begin; index < end; ++index) transform(index, fft, line);
  });
}

/// The axis and the length of a DFT.
struct DftAxis {
  DftAxis(const Node& node, const Operands& in) {
    const Shape& signal = in.symbolic(0);
    CheckSignal(node, signal);
    const Shape axes = in.list(2);
    if (axes.rank() != 1) Fail("the axis is {}, but must be one number", axes);
    axis = ResolveAxis(RequireClosed(axes[0]), signal);
    if (axis == signal.rank() - 1) Fail("the last axis holds the parts of a number, and no signal");
    const int64_t extent = signal[axis];
    const int64_t whole = IsOpen(extent) ? kUnknownExtent : 2 * (extent - 1);
    const Shape given = in.list(1);
    length = Positive(given.rank() > 0 ? given : Shape{GivesRealSignal(node) ? whole : extent},
                      "the length");
  }

  int axis;
  int64_t length;
};

Shapes DftShape(const Node& node, InputShapes& in) {
  const DftAxis along(node, Operands(in));
  Shape shape = in.symbolic(0);
  shape[along.axis] = BinsOf(node, along.length);
  shape[shape.rank() - 1] = GivesRealSignal(node) ? 1 : 2;
  return {shape};
}

void Dft(const OpCall& call) {
  const DftAxis along(call.node, Operands(call));
  const Shape& shape = call.in[0].shape();
  const int64_t inner = shape.size(along.axis + 1, shape.rank() - 1);
  const auto line_of = [&](const Tensor& tensor, int64_t index) {
    const int64_t count = tensor.shape()[along.axis];
    const int64_t parts = tensor.shape().back();
    return SignalLine{
        tensor.data<float>() + (index / inner * count * inner + index % inner) * parts, count,
        inner * parts, parts};
  };
  const int64_t length = along.length;
  const int64_t lines = shape.size(0, along.axis) * inner;
  ForEachSignalLine(lines, length, [&](int64_t index, Fft& fft, Fft::Line& line) {
    line_of(call.in[0], index).Read(line);
    if (GivesRealSignal(call.node)) {
      for (int64_t bin = length / 2 + 1; bin < length; ++bin)
        line[bin] = std::conj(line[length - bin]);
    }
    IsInverse(call.node) ? fft.Inverse(line) : fft.Forward(line);
    line_of(call.out[0], index).Write(line);
  });
}

Shapes StftShape(const Node& node, InputShapes& in) {
  const Shape signal = in.symbolic(0, 3);
  if (signal.rank() != 3) Fail("the signal {} must be (batch, samples, 1 or 2)", signal);
  CheckSignal(node, signal);
  const int64_t step = Positive(Operands(in).list(1), "the step");
  const int64_t length = Positive(in.symbolic(2, 1), "the window's shape");
  int64_t frames = kUnknownExtent;
  if (!HasOpen({signal[1], step, length})) {
    if (signal[1] < length) {
      Fail("the signal has {} samples, but one frame needs {}. Pad it", signal[1], length);
    }
    frames = (signal[1] - length) / step + 1;
  }
  return {{signal[0], frames, BinsOf(node, length), 2}};
}

/// A real signal's first and middle bins are real, and a negative one has the phase +pi in NumPy
/// and PyTorch. ONNX has no atan2, and exporters spell one that gives -pi unless the imaginary part
/// is above zero. So it is, by the least float.
void GiveRealBinsTheirPhase(Fft::Line& spectrum) {
  const auto mend = [](std::complex<double>& bin) {
    bin.imag(bin.real() < 0 ? std::numeric_limits<float>::min() : 0);
  };
  mend(spectrum[0]);
  if (spectrum.size() % 2 == 0) mend(spectrum[spectrum.size() / 2]);
}

void Stft(const OpCall& call) {
  const Shape& signal = call.in[0].shape();
  const int64_t step = Operands(call).list(1)[0];
  const float* window = call.in[2].data<float>();
  const int64_t length = call.in[2].size();
  const int64_t frames = call.out[0].shape()[1];
  const int64_t bins = call.out[0].shape()[2];
  ForEachSignalLine(signal[0] * frames, length, [&](int64_t frame, Fft& fft, Fft::Line& line) {
    const int64_t first = frame / frames * signal[1] + frame % frames * step;
    SignalLine{call.in[0].data<float>() + first * signal[2], length, signal[2], signal[2]}.Read(
        line);
    for (int64_t i = 0; i < length; ++i) line[i] *= window[i];
    fft.Forward(line);
    if (signal[2] == 1) GiveRealBinsTheirPhase(line);
    SignalLine{call.out[0].data<float>() + frame * bins * 2, bins, 2, 2}.Write(line);
  });
}

}  // namespace

REQUANT_REGISTER_OP(_requant_dft)
    .describe(
        "The discrete Fourier transform along an axis, of the signal cut or padded to a length. An "
        "empty length is the signal's own. The last axis holds real and imaginary parts.")
    .inputs({"data", "length", "axis"})
    .params<OnesidedParam, InverseParam>()
    .set_attr<FInferShape>(DftShape)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      for (const int input : {1, 2}) RequireType(node, in, input, {DType::kInt32, DType::kInt64});
      return FloatTypes(node, {in[0]});
    })
    .set_attr<FCompute>(Dft);

REQUANT_REGISTER_OP(_requant_stft)
    .describe(
        "The spectrum of each windowed frame of a signal (batch, samples, 1 or 2), as (batch, "
        "frames, bins, 2).")
    .inputs({"data", "step", "window"})
    .params<OnesidedParam>()
    .set_attr<FInferShape>(StftShape)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireType(node, in, 1, {DType::kInt32, DType::kInt64});
      RequireType(node, in, 2, {DType::kFloat32});
      return FloatTypes(node, {in[0]});
    })
    .set_attr<FCompute>(Stft);

}  // namespace requant
