#include "kernel/elementwise/elementwise.h"

#include <array>
#include <functional>
#include <map>
#include <utility>

#include "kernel/elementwise/float_functions.h"
#include "kernel/vectorized.h"
#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

using namespace floats;

template <auto kFunction, bool kReversed = false>
void UnaryLoop(const float* in, int64_t count, float alpha, float beta, float* out) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_invocable_v<decltype(kFunction), float>) {
      out[i] = kFunction(in[i]);
    } else if constexpr (std::is_invocable_v<decltype(kFunction), float, float>) {
      out[i] = kReversed ? kFunction(alpha, in[i]) : kFunction(in[i], alpha);
    } else {
      out[i] = kFunction(in[i], alpha, beta);
    }
  }
}

template <auto kFunction>
void BinaryLoop(const BlockLoop::Block& block, const float* a_data, const float* b_data,
                float* out_data) {
  const Placement to = block.at[0];
  const Placement left = block.at[1];
  const Placement right = block.at[2];
  for (int64_t row = 0; row < block.rows; ++row) {
    float* out = out_data + to.offset + row * to.row_stride;
    const float* a = a_data + left.offset + row * left.row_stride;
    const float* b = b_data + right.offset + row * right.row_stride;
    if (left.col_stride == 1 && right.col_stride == 1) {
      for (int64_t col = 0; col < block.cols; ++col) out[col] = kFunction(a[col], b[col]);
    } else if (left.col_stride == 1 && right.col_stride == 0) {
      UnaryLoop<kFunction>(a, block.cols, *b, 0, out);
    } else if (left.col_stride == 0 && right.col_stride == 1) {
      UnaryLoop<kFunction, true>(b, block.cols, *a, 0, out);
    } else {
      for (int64_t col = 0; col < block.cols; ++col) {
        out[col] = kFunction(a[col * left.col_stride], b[col * right.col_stride]);
      }
    }
  }
}

/// For the functions that gain from wider vectors.
template <auto kFunction, bool kReversed = false>
void WideLoop(const float* in, int64_t count, float alpha, float beta, float* out) {
  Vectorized([=] { UnaryLoop<kFunction, kReversed>(in, count, alpha, beta, out); });
}

template <auto kFunction>
void WideBinaryLoop(const BlockLoop::Block& block, const float* a, const float* b, float* out) {
  Vectorized([&block, a, b, out] { BinaryLoop<kFunction>(block, a, b, out); });
}

void ErfLoop(const float* in, int64_t count, float /*alpha*/, float /*beta*/, float* out) {
  Vectorized([=] { ErfOfEach(in, count, out); });
}

struct Loops {
  Binary::Loop both;
  Unary::Loop constant_second;
  Unary::Loop constant_first;
};

template <auto kFunction>
constexpr Loops kLoopsOf{BinaryLoop<kFunction>, UnaryLoop<kFunction>, UnaryLoop<kFunction, true>};
template <auto kFunction>
constexpr Loops kWideLoopsOf{WideBinaryLoop<kFunction>, WideLoop<kFunction>,
                             WideLoop<kFunction, true>};

/// Nulls if there is no such function.
Loops FindBinaryLoops(const std::string& name) {
  static const std::map<std::string, Loops> kLoops{
      {"add", kWideLoopsOf<Apply<std::plus>>},
      {"and", kLoopsOf<Apply<std::logical_and>>},
      {"arctan2", kLoopsOf<RoundedOfTwo<std::atan2>>},
      {"copysign", kLoopsOf<RoundedOfTwo<std::copysign>>},
      {"div", kWideLoopsOf<Apply<std::divides>>},
      {"equal", kLoopsOf<Apply<std::equal_to>>},
      {"floor_divide", kLoopsOf<FloorDivide>},
      {"fmod", kLoopsOf<RoundedOfTwo<std::fmod>>},
      {"greater", kLoopsOf<Apply<std::greater>>},
      {"greater_equal", kLoopsOf<Apply<std::greater_equal>>},
      {"hypot", kLoopsOf<RoundedOfTwo<std::hypot>>},
      {"leaky", kWideLoopsOf<Leaky>},
      {"less", kLoopsOf<Apply<std::less>>},
      {"less_equal", kLoopsOf<Apply<std::less_equal>>},
      {"maximum", kWideLoopsOf<Maximum>},
      {"minimum", kWideLoopsOf<Minimum>},
      {"mod", kLoopsOf<Modulo>},
      {"mul", kWideLoopsOf<Apply<std::multiplies>>},
      {"not_equal", kLoopsOf<Apply<std::not_equal_to>>},
      {"or", kLoopsOf<Apply<std::logical_or>>},
      {"power", kLoopsOf<Power>},
      {"sub", kWideLoopsOf<Apply<std::minus>>},
      {"xor", kLoopsOf<Xor>},
  };
  const auto found = kLoops.find(name);
  return found == kLoops.end() ? Loops{} : found->second;
}

Unary::Loop FindUnaryLoop(const std::string& name) {
  static const std::map<std::string, Unary::Loop> kLoops{
      {"abs", UnaryLoop<Abs>},
      {"arccos", UnaryLoop<Rounded<std::acos>>},
      {"arccosh", UnaryLoop<Rounded<std::acosh>>},
      {"arcsin", UnaryLoop<Rounded<std::asin>>},
      {"arcsinh", UnaryLoop<Rounded<std::asinh>>},
      {"arctan", UnaryLoop<Rounded<std::atan>>},
      {"arctanh", UnaryLoop<Rounded<std::atanh>>},
      {"around", WideLoop<RoundTiesToEven>},
      {"cbrt", UnaryLoop<Rounded<std::cbrt>>},
      {"ceil", WideLoop<Ceil>},
      {"clip", WideLoop<Clip>},
      {"coarse_gelu", WideLoop<CoarseGelu>},
      {"coarse_swish", WideLoop<CoarseSwish>},
      {"cos", UnaryLoop<Rounded<std::cos>>},
      {"cosh", UnaryLoop<Rounded<std::cosh>>},
      {"degrees", UnaryLoop<Degrees>},
      {"elu", WideLoop<Elu>},
      {"erf", ErfLoop},
      {"exp", WideLoop<Exp>},
      {"expm1", UnaryLoop<Rounded<std::expm1>>},
      {"floor", WideLoop<Floor>},
      {"gelu", WideLoop<Gelu>},
      {"gelu_tanh", WideLoop<GeluByTanh>},
      {"hard_sigmoid", WideLoop<HardSigmoid>},
      {"hard_swish", WideLoop<HardSwish>},
      {"identity", UnaryLoop<Identity>},
      {"isfinite", UnaryLoop<IsFinite>},
      {"isinf", UnaryLoop<IsInfinite>},
      {"isnan", WideLoop<IsNan>},
      {"isneginf", UnaryLoop<IsMinusInfinity>},
      {"isposinf", UnaryLoop<IsPlusInfinity>},
      {"log", WideLoop<Log>},
      {"log10", UnaryLoop<Rounded<std::log10>>},
      {"log1p", UnaryLoop<Rounded<std::log1p>>},
      {"log2", UnaryLoop<Rounded<std::log2>>},
      {"log_sigmoid", WideLoop<LogSigmoid>},
      {"logical_not", UnaryLoop<Not>},
      {"mish", WideLoop<Mish>},
      {"negative", UnaryLoop<Negative>},
      {"radians", UnaryLoop<Radians>},
      {"rcbrt", UnaryLoop<ReciprocalCbrt>},
      {"reciprocal", UnaryLoop<Reciprocal>},
      {"relu", WideLoop<Relu>},
      {"rint", WideLoop<RoundTiesDown>},
      {"round", UnaryLoop<RoundTiesAway>},
      {"rsqrt", WideLoop<ReciprocalSqrt>},
      {"selu", WideLoop<Selu>},
      {"sigmoid", WideLoop<Sigmoid>},
      {"sign", UnaryLoop<Sign>},
      {"sin", UnaryLoop<Rounded<std::sin>>},
      {"sinh", UnaryLoop<Rounded<std::sinh>>},
      {"smooth_l1", UnaryLoop<SmoothL1>},
      {"softrelu", WideLoop<Softplus>},
      {"softsign", WideLoop<Softsign>},
      {"sqrt", WideLoop<Sqrt>},
      {"square", UnaryLoop<Square>},
      {"swish", WideLoop<Swish>},
      {"tan", UnaryLoop<Rounded<std::tan>>},
      {"tanh", WideLoop<Tanh>},
      {"trunc", WideLoop<Trunc>},
  };
  if (const auto found = kLoops.find(name); found != kLoops.end()) return found->second;
  if (name[0] == 'r') return FindBinaryLoops(name.substr(1)).constant_first;
  return FindBinaryLoops(name).constant_second;
}

bool IsFloat(const Tensor& tensor) { return tensor.dtype() == DType::kFloat32; }

bool IsDouble(const Tensor& tensor) { return tensor.dtype() == DType::kFloat64; }

DoubleLoop RequireInDouble(DoubleLoop loop) {
  if (loop == nullptr) Fail("this function is not computed in float64. Cast its data to float32");
  return loop;
}

BlockLoop Broadcasting(const Tensor& a, const Tensor& b, const Tensor& out) {
  const int rank = out.shape().rank();
  return {out.shape(), {out.strides(), BroadcastStrides(a, rank), BroadcastStrides(b, rank)}};
}

/// Takes tensors of any types through a working type, in which `loop(a, b, count)` updates a.
template <class Work, class Loop>
void ApplyConverted(const Loop& loop, const Tensor& a, const Tensor& b, const Tensor& out) {
  Broadcasting(a, b, out).Run([&](const BlockLoop::Block& block) {
    constexpr int64_t kChunk = 256;
    std::array<Work, kChunk> left;
    std::array<Work, kChunk> right;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t col = 0; col < block.cols; col += kChunk) {
        const int64_t count = std::min(kChunk, block.cols - col);
        const auto start = [&](const Placement& at) {
          return at.offset + row * at.row_stride + col * at.col_stride;
        };
        Load(a, start(block.at[1]), block.at[1].col_stride, count, left.data());
        Load(b, start(block.at[2]), block.at[2].col_stride, count, right.data());
        loop(left.data(), right.data(), count);
        Store(left.data(), count, out, start(block.at[0]));
      }
    }
  });
}

void ScaleAndShiftRows(const BlockLoop::Block block, const Tensor& in, const Tensor& scale,
                       const Tensor& shift, const Tensor& out) {
  const std::array data{out.data<float>(), in.data<float>(), scale.data<float>(),
                        shift.data<float>()};
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto line = [&](int array) {
      return data[array] + block.at[array].offset + row * block.at[array].row_stride;
    };
    float* y = line(0);
    const float* x = line(1);
    const float* __restrict gain = line(2);
    const float* __restrict offset = line(3);
    for (int64_t col = 0; col < block.cols; ++col) y[col] = x[col] * gain[col] + offset[col];
  }
}

}  // namespace

Unary::Unary(std::string name, float alpha, float beta)
    : loop_(FindUnaryLoop(name)), name_(std::move(name)), alpha_(alpha), beta_(beta) {
  if (loop_ == nullptr) Fail("there is no function '{}'", name_);
}

void Unary::Apply(const Tensor& in, const Tensor& out) const {
  if (IsDouble(in)) {
    const auto step = [&](const std::string& name, const Tensor& data, double constant) {
      ApplyConverted<double>(RequireInDouble(FindDoubleLoop(name)), data,
                             Tensor::View(&constant, DType::kFloat64, {}), out);
    };
    const auto clip = [&](const Tensor& data, double lower, double upper) {
      step("maximum", data, lower);
      step("minimum", out, upper);
    };
    if (name_ == "clip") return clip(in, alpha_, beta_);
    if (name_ != "hard_sigmoid") return step(name_, in, alpha_);
    step("mul", in, alpha_);
    step("add", out, beta_);
    return clip(out, 0, 1);
  }
  if (!IsFloat(in) || !IsFloat(out)) {
    const IntegerLoop exact = IsFloat(in) ? nullptr : FindIntegerLoop(name_);
    if (exact != nullptr) return ApplyConverted<Integer>(exact, in, in, out);
    return ApplyConverted<float>([&](float* x, const float*, int64_t count) { Apply(x, count, x); },
                                 in, in, out);
  }
  const float* from = in.data<float>();
  float* to = out.data<float>();
  ParallelFor(in.size(), GrainFor(1), [&](int64_t begin, int64_t end, int) {
    Apply(from + begin, end - begin, to + begin);
  });
}

Binary::Binary(const std::string& name)
    : loop_(FindBinaryLoops(name).both),
      integer_loop_(FindIntegerLoop(name)),
      double_loop_(FindDoubleLoop(name)) {
  if (loop_ == nullptr) Fail("there is no function '{}'", name);
}

void Binary::Apply(const Tensor& a, const Tensor& b, const Tensor& out) const {
  if (IsFloat(a) && IsFloat(b) && IsFloat(out)) {
    Broadcasting(a, b, out).Run([&](const BlockLoop::Block& block) {
      loop_(block, a.data<float>(), b.data<float>(), out.data<float>());
    });
  } else if (IsDouble(a) || IsDouble(b)) {
    ApplyConverted<double>(RequireInDouble(double_loop_), a, b, out);
  } else if (IsFloat(a) || IsFloat(b) || IsFloat(out) || integer_loop_ == nullptr) {
    ApplyConverted<float>([&](float* x, const float* y, int64_t count) { Apply(x, y, count, x); },
                          a, b, out);
  } else {
    ApplyToIntegers(integer_loop_, a, b, out);
  }
}

void ApplyToIntegers(IntegerLoop loop, const Tensor& a, const Tensor& b, const Tensor& out) {
  ApplyConverted<Integer>(loop, a, b, out);
}

void ScaleAndShift(const Tensor& in, const Tensor& scale, const Tensor& shift, const Tensor& out) {
  const int rank = out.shape().rank();
  BlockLoop(out.shape(), {out.strides(), BroadcastStrides(in, rank), BroadcastStrides(scale, rank),
                          BroadcastStrides(shift, rank)})
      .Run([&](BlockLoop::Block block) {
        const auto& at = block.at;
        if (at[1].col_stride == 1 && at[2].col_stride == 1 && at[3].col_stride == 1) {
          return Vectorized([&] { ScaleAndShiftRows(block, in, scale, shift, out); });
        }
        // The second loop finds the block in the cache.
        WideBinaryLoop<Apply<std::multiplies>>(block, in.data<float>(), scale.data<float>(),
                                               out.data<float>());
        block.at[1] = block.at[0];
        block.at[2] = block.at[3];
        WideBinaryLoop<Apply<std::plus>>(block, out.data<float>(), shift.data<float>(),
                                         out.data<float>());
      });
}

}  // namespace requant::kernel
