#include "kernel/elementwise.h"

#include <map>
#include <utility>

#include "kernel/math.h"
#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

float Add(float a, float b) { return a + b; }
float Subtract(float a, float b) { return a - b; }
float Multiply(float a, float b) { return a * b; }
float Divide(float a, float b) { return a / b; }
float Maximum(float a, float b) { return std::max(a, b); }
float Minimum(float a, float b) { return std::min(a, b); }
float Power(float a, float b) { return static_cast<float>(std::pow(double{a}, double{b})); }
float Leaky(float x, float slope) { return x < 0 ? x * slope : x; }
float Elu(float x, float alpha) { return x > 0 ? x : alpha * ExpMinusOne(std::min(x, 0.0F)); }

float Clip(float x, float lower, float upper) { return std::min(std::max(x, lower), upper); }
float HardSigmoid(float x, float slope, float offset) { return Clip(x * slope + offset, 0, 1); }

float Identity(float x) { return x; }
float Relu(float x) { return std::max(x, 0.0F); }
float Negative(float x) { return -x; }
float Abs(float x) { return std::abs(x); }
float Square(float x) { return x * x; }
float Sqrt(float x) { return std::sqrt(x); }
float ReciprocalSqrt(float x) { return 1 / std::sqrt(x); }
float Softsign(float x) { return x / (1 + std::abs(x)); }
float Selu(float x) { return 1.05070099F * Elu(x, 1.67326324F); }
float Gelu(float x) { return 0.5F * x * (1 + Erf(x * 0.707106781F)); }
float HardSwish(float x) { return x * (Clip(x + 3, 0, 6) / 6); }
float Swish(float x) { return x * Sigmoid(x); }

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
    } else {
      for (int64_t col = 0; col < block.cols; ++col) {
        out[col] = kFunction(a[col * left.col_stride], b[col * right.col_stride]);
      }
    }
  }
}

template <class Loop>
Loop Find(const std::map<std::string, Loop>& loops, const std::string& name) {
  const auto found = loops.find(name);
  if (found == loops.end()) Fail("there is no function '{}'", name);
  return found->second;
}

}  // namespace

Unary::Unary(std::string name, float alpha, float beta)
    : name_(std::move(name)), alpha_(alpha), beta_(beta) {
  static const std::map<std::string, decltype(loop_)> kLoops{
      {"abs", UnaryLoop<Abs>},
      {"add", UnaryLoop<Add>},
      {"clip", UnaryLoop<Clip>},
      {"div", UnaryLoop<Divide>},
      {"elu", UnaryLoop<Elu>},
      {"erf", UnaryLoop<Erf>},
      {"exp", UnaryLoop<Exp>},
      {"gelu", UnaryLoop<Gelu>},
      {"hard_sigmoid", UnaryLoop<HardSigmoid>},
      {"hard_swish", UnaryLoop<HardSwish>},
      {"identity", UnaryLoop<Identity>},
      {"leaky", UnaryLoop<Leaky>},
      {"log", UnaryLoop<Log>},
      {"maximum", UnaryLoop<Maximum>},
      {"minimum", UnaryLoop<Minimum>},
      {"mul", UnaryLoop<Multiply>},
      {"negative", UnaryLoop<Negative>},
      {"power", UnaryLoop<Power>},
      {"rdiv", UnaryLoop<Divide, true>},
      {"relu", UnaryLoop<Relu>},
      {"rpower", UnaryLoop<Power, true>},
      {"rsqrt", UnaryLoop<ReciprocalSqrt>},
      {"rsub", UnaryLoop<Subtract, true>},
      {"selu", UnaryLoop<Selu>},
      {"sigmoid", UnaryLoop<Sigmoid>},
      {"softrelu", UnaryLoop<Softplus>},
      {"softsign", UnaryLoop<Softsign>},
      {"sqrt", UnaryLoop<Sqrt>},
      {"square", UnaryLoop<Square>},
      {"sub", UnaryLoop<Subtract>},
      {"swish", UnaryLoop<Swish>},
      {"tanh", UnaryLoop<Tanh>},
  };
  loop_ = Find(kLoops, name_);
}

void Unary::Apply(const Tensor& in, const Tensor& out) const {
  const float* from = in.data<float>();
  float* to = out.data<float>();
  ParallelFor(in.size(), GrainFor(1), [&](int64_t begin, int64_t end, int) {
    Apply(from + begin, end - begin, to + begin);
  });
}

Binary::Binary(const std::string& name) {
  static const std::map<std::string, decltype(loop_)> kLoops{
      {"add", BinaryLoop<Add>},         {"div", BinaryLoop<Divide>},
      {"leaky", BinaryLoop<Leaky>},     {"maximum", BinaryLoop<Maximum>},
      {"minimum", BinaryLoop<Minimum>}, {"mul", BinaryLoop<Multiply>},
      {"power", BinaryLoop<Power>},     {"sub", BinaryLoop<Subtract>},
  };
  loop_ = Find(kLoops, name);
}

void Binary::Apply(const Tensor& a, const Tensor& b, const Tensor& out) const {
  const int rank = out.shape().rank();
  BlockLoop(out.shape(), {out.strides(), BroadcastStrides(a, rank), BroadcastStrides(b, rank)})
      .Run([&](const BlockLoop::Block& block) {
        loop_(block, a.data<float>(), b.data<float>(), out.data<float>());
      });
}

void ScaleAndShift(const Tensor& in, const Tensor& scale, const Tensor& shift, const Tensor& out) {
  const int rank = out.shape().rank();
  BlockLoop(out.shape(), {out.strides(), BroadcastStrides(in, rank), BroadcastStrides(scale, rank),
                          BroadcastStrides(shift, rank)})
      .Run([&](BlockLoop::Block block) {
        // The second loop finds the block in the cache.
        BinaryLoop<Multiply>(block, in.data<float>(), scale.data<float>(), out.data<float>());
        block.at[1] = block.at[0];
        block.at[2] = block.at[3];
        BinaryLoop<Add>(block, out.data<float>(), shift.data<float>(), out.data<float>());
      });
}

}  // namespace requant::kernel
