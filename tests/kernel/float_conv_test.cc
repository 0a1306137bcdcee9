// oneDNN's float layers, however they are shared out among threads, against plain loops.

#include "kernel/onednn/float_conv.h"

#include <cmath>

#include "core/memory.h"
#include "core/team_limit.h"
#include "core/threads.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

struct FloatLayer {
  int64_t inputs() const { return filter.transposed ? shape()[0] : shape()[1] * filter.groups; }
  int64_t outputs() const { return filter.transposed ? shape()[1] * filter.groups : shape()[0]; }
  const Shape& shape() const { return filter.weights.shape(); }

  /// Visits each pair of an input pixel and an output pixel that a tap joins.
  template <class Visit>
  void ForEachTap(const Visit& visit) const {
    kernel::Window forward = window;
    for (kernel::WindowAxis* axis : forward.axes()) {
      if (filter.transposed) std::swap(axis->in, axis->out);
    }
    for (int64_t centre = 0; centre < forward.out_pixels(); ++centre) {
      const kernel::Pixel pixel = forward.PixelAt(centre);
      for (int64_t tap = 0; tap < forward.taps(); ++tap) {
        const int64_t line = forward.InputLine(pixel, 0, tap / forward.x.kernel);
        const int64_t x = forward.x.InputAt(pixel.x, tap % forward.x.kernel);
        if (line < 0 || !forward.x.Holds(x)) continue;
        filter.transposed ? visit(centre, line + x, tap) : visit(line + x, centre, tap);
      }
    }
  }

  /// Of one output channel, at every pixel.
  std::vector<double> Expected(int64_t channel) const {
    const int64_t group_inputs = inputs() / filter.groups;
    const int64_t group_outputs = outputs() / filter.groups;
    const int64_t first_input = channel / group_outputs * group_inputs;
    const float* const weights = filter.weights.data<float>();
    const float* const values = data.data<float>();
    std::vector<double> sums(window.out_pixels(), filter.bias.data<float>()[channel]);
    ForEachTap([&](int64_t from, int64_t to, int64_t tap) {
      for (int64_t i = 0; i < group_inputs; ++i) {
        const int64_t pair = filter.transposed
                                 ? (first_input + i) * group_outputs + channel % group_outputs
                                 : channel * group_inputs + i;
        sums[to] += values[from * inputs() + first_input + i] * weights[pair * window.taps() + tap];
      }
    });
    for (double& sum : sums) {
      sum = std::clamp<double>(sum + (epilogue.adds_to_output ? 1 : 0), epilogue.lower,
                               epilogue.upper);
    }
    return sums;
  }

  /// Into an output of ones.
  Tensor Run(const kernel::FloatConv& conv) const {
    const kernel::FloatConv::Bound bound = conv.Bind(window, epilogue);
    const Tensor out = Guarded(Tensor(DType::kFloat32, {window.out_pixels(), outputs()}));
    std::fill_n(out.data<float>(), out.size(), 1);
    const Tensor scratch =
        Guarded(Tensor(DType::kUint8, {static_cast<int64_t>(Aligned(bound.scratch_bytes))}));
    bound.run(data.data<float>(), out.data<float>(), static_cast<std::byte*>(scratch.raw()));
    return out;
  }

  kernel::FloatFilter filter;
  kernel::Window window;
  kernel::FloatEpilogue epilogue;
  Tensor data;
};

FloatLayer RandomFloatLayer(Random& random) {
  FloatLayer layer;
  const bool transposed = layer.filter.transposed = random.Int(0, 2) == 0;
  layer.window.batch = random.Pick<int64_t>({1, 1, 2, 3, 5});
  for (kernel::WindowAxis* axis : {&layer.window.y, &layer.window.x}) {
    if (random.Int(0, 4) == 0) continue;
    *axis = {random.Int(5, 12), 0, random.Int(1, 3), random.Int(1, 3), random.Int(1, 2), 0};
    axis->pad = random.Int(0, transposed ? axis->span() / 2 : 4);
    axis->out = transposed ? (axis->in - 1) * axis->stride + axis->span() - 2 * axis->pad +
                                 random.Int(0, std::min(axis->pad, axis->stride - 1))
                           : (axis->in + 2 * axis->pad - axis->span()) / axis->stride + 1;
  }
  const int64_t groups = layer.filter.groups = random.Pick<int64_t>({1, 1, 1, 2});
  const bool is_large = !transposed && random.Int(0, 2) == 0;
  const int64_t rows = groups * (is_large ? 264 : 48);
  const int64_t cols = is_large ? 1600 / layer.window.taps() / 8 * 8 : 64;
  layer.filter.weights =
      random.Normal({rows, cols, layer.window.y.kernel, layer.window.x.kernel}, 0.05F);
  layer.filter.bias = random.Normal({layer.outputs()});
  layer.epilogue = {random.Flip(), random.Pick({-INFINITY, 0.0F}), random.Pick({INFINITY, 2.0F})};
  layer.data = Guarded(random.Normal({layer.window.in_pixels(), layer.inputs()}));
  return layer;
}

TEST(FloatConv, GivesThePlainSumsOnAnyNumberOfThreads) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const FloatLayer layer = RandomFloatLayer(random);
    const int64_t outputs = layer.outputs();
    // One set of packed weights serves both counts.
    const kernel::FloatConv conv(layer.filter);
    for (const int threads : {static_cast<int>(random.Int(2, 6)), 1}) {
      const ThreadScope scope(threads);
      const Tensor out = layer.Run(conv);
      for (const int64_t channel : {int64_t{0}, random.Int(1, outputs - 2), outputs - 1}) {
        const std::vector<double> expected = layer.Expected(channel);
        for (int64_t pixel = 0; pixel < layer.window.out_pixels(); ++pixel) {
          ASSERT_NEAR(out.data<float>()[pixel * outputs + channel], expected[pixel], 1e-4)
              << "seed " << seed << ", threads " << threads << ", pixel " << pixel;
        }
      }
      const TeamLimit alone(1);
      ASSERT_TRUE(SameBits(layer.Run(conv), out)) << "seed " << seed;
    }
  }
}

TEST(FloatConv, ItsClampKeepsNan) {
  for (const float upper : {INFINITY, 6.0F}) {
    FloatLayer layer{{Floats({2}, Shape{1, 1, 1, 1}), Floats({0})}, {}, {false, 0, upper}, {}};
    layer.window.x.in = layer.window.x.out = 3;
    layer.data = Floats({-1, NAN, 4});
    const std::vector<double> out = Values(layer.Run(kernel::FloatConv(layer.filter)));
    EXPECT_EQ(out[0], 0);
    EXPECT_TRUE(std::isnan(out[1]));
    EXPECT_EQ(out[2], std::min(8.0F, upper));
  }
}

TEST(FloatProduct, IsRightAcrossItsBlocksAndHasTheSameBitsOnAnyNumberOfThreads) {
  constexpr int64_t kRows = 203;
  constexpr int64_t kCols = 531;
  constexpr int64_t kTerms = 7;
  Random random(0);
  const Tensor left = Guarded(random.Normal({kRows * kTerms}));
  const Tensor right = Guarded(random.Normal({kTerms * kCols}));
  for (const int turns : {0, 1, 2, 3}) {
    const kernel::FloatMatrix a{left.data<float>(), (turns & 1) != 0};
    const kernel::FloatMatrix b{right.data<float>(), (turns & 2) != 0};
    const auto multiply = [&](int threads) {
      const ThreadScope scope(threads);
      const Tensor c = Guarded(Tensor(DType::kFloat32, {kRows, kCols}));
      kernel::MultiplyFloats(kRows, kCols, kTerms, a, b, c.data<float>());
      return c;
    };
    const Tensor c = multiply(4);
    EXPECT_TRUE(SameBits(multiply(1), c));
    for (int64_t i = 0; i < kRows * kCols; i += 13) {
      const int64_t row = i / kCols;
      const int64_t col = i % kCols;
      double sum = 0;
      for (int64_t term = 0; term < kTerms; ++term) {
        sum += a.data[a.transposed ? term * kRows + row : row * kTerms + term] *
               b.data[b.transposed ? col * kTerms + term : term * kCols + col];
      }
      ASSERT_NEAR(c.data<float>()[i], sum, 1e-4) << "row " << row << ", column " << col;
    }
  }
}

}  // namespace
}  // namespace requant::test
