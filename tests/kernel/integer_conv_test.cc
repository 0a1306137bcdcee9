// The one tester of the int8 convolution kernels: each against the plain one, bit for bit.

#include "kernel/conv/integer_conv.h"

#include "core/threads.h"
#include "kernel/matmul/gemm_conv.h"
#include "requant/plugin/format.h"
#include "support/errors.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

using kernel::CpuHas;
using kernel::Filter;
using kernel::Isa;
using kernel::Window;

struct Case {
  Filter filter;
  Window window;
  Tensor data;
  int32_t zero_point = 0;
  std::vector<int32_t> bias;

  void Run(const kernel::IntegerConv& conv, const kernel::Epilogue& epilogue) const {
    const auto scratch_bytes = static_cast<int64_t>(Aligned(conv.ScratchBytes(window)));
    const Tensor scratch = Guarded(Tensor(DType::kUint8, {scratch_bytes}));
    conv.Run(window, {data.raw(), data.dtype(), zero_point}, epilogue,
             static_cast<std::byte*>(scratch.raw()));
  }

  Tensor Sums(const kernel::IntegerConv& conv) const {
    Tensor sums = Guarded(Tensor(DType::kInt32, {window.out_pixels(), filter.out_channels}));
    kernel::Epilogue epilogue;
    epilogue.bias = bias.data();
    epilogue.out = {sums.raw(), DType::kInt32, filter.out_channels, {}};
    Run(conv, epilogue);
    return sums;
  }

  /// Doubles a residual of ones in place, as a fused layer may write over its own.
  Tensor Doubled(const kernel::IntegerConv& conv) const {
    const int64_t channels = filter.out_channels;
    Tensor codes = Guarded(Tensor(DType::kUint8, {window.out_pixels(), channels}));
    std::memset(codes.raw(), 1, codes.bytes());
    const std::vector<float> zeros(channels);
    const float two = 2;
    kernel::Epilogue epilogue;
    epilogue.bias = bias.data();
    epilogue.factors = zeros.data();
    epilogue.residual = {codes.raw(), DType::kUint8, channels, 0, &two};
    epilogue.out = {codes.raw(), DType::kUint8, channels, EncodingOf(1, 0, DType::kUint8)};
    Run(conv, epilogue);
    return codes;
  }
};

enum class Weights { kAny, kPairBounded, kDepthwise, kDepthwise3x3, kForWinograd, kThin };

struct Family {
  std::string kernel;
  Isa isa;
  Weights weights;
  /// Codes lie near one value, but for a few. That is where sums are kept in int16.
  bool calm_data = false;
  /// Takes the place of PackConv's choice.
  const kernel::MicroKernel* forced = nullptr;
};

void PrintTo(const Family& family, std::ostream* out) {
  *out << family.kernel << (family.forced != nullptr ? ", forced" : "");
}

void Calm(Random& random, const Tensor& data) {
  const int64_t centre = random.Pick<int64_t>({0, 0, 60, 128, 255});
  const int64_t spread = random.Pick<int64_t>({3, 30, 60});
  const int64_t offset = data.dtype() == DType::kInt8 ? 128 : 0;
  std::generate_n(static_cast<uint8_t*>(data.raw()), data.size(), [&] {
    const int64_t reach = random.Int(0, 300) == 0 ? 255 : spread;
    return std::clamp<int64_t>(centre + random.Int(-reach, reach), 0, 255) ^ offset;
  });
}

kernel::WindowAxis RandomAxis(Random& random, int64_t most) {
  kernel::WindowAxis axis{0,
                          0,
                          random.Pick<int64_t>({1, 1, 2, 3, 3, 5}),
                          random.Pick<int64_t>({1, 1, 2, 3}),
                          random.Pick<int64_t>({1, 1, 2}),
                          random.Pick<int64_t>({0, 0, 1, 3})};
  axis.in = std::max(random.Int(1, most), axis.span() - 2 * axis.pad);
  axis.out = (axis.in + 2 * axis.pad - axis.span()) / axis.stride + 1;
  return axis;
}

Case RandomCase(Random& random, const Family& family) {
  const bool depthwise =
      family.weights == Weights::kDepthwise || family.weights == Weights::kDepthwise3x3;
  Case c;
  c.window.batch = random.Int(1, 2);
  if (random.Int(0, 3) == 0) {
    c.window.x.in = c.window.x.out = random.Pick<int64_t>({1, 3, 4, 5, 63, 64, 65, 131});
  } else {
    c.window.x = RandomAxis(random, 14);
    c.window.y = RandomAxis(random, 7);
    if (random.Int(0, 7) == 0) c.window.z = RandomAxis(random, 2);
  }
  Filter& filter = c.filter;
  filter.groups = depthwise ? random.Pick<int64_t>({2, 15, 16, 17, 32, 520})
                            : random.Pick<int64_t>({1, 1, 1, 2, 3});
  filter.group_inputs = depthwise ? 1 : random.Pick<int64_t>({2, 3, 4, 5, 8, 11, 33});
  filter.out_channels =
      filter.groups * (depthwise ? 1 : random.Pick<int64_t>({1, 15, 16, 17, 48, 64, 65}));
  if (family.weights == Weights::kForWinograd) {
    c.window.z = {};
    for (kernel::WindowAxis* axis : {&c.window.y, &c.window.x}) {
      const int64_t out = random.Pick<int64_t>({1, 3, 4, 5, 7, 14, 21});
      const int64_t pad = random.Int(0, out == 1 ? 1 : 2);
      *axis = {out + 2 - 2 * pad, out, 3, 1, 1, pad};
    }
    filter = {1,
              random.Pick<int64_t>({1, 16, 17, 65, 128}),
              0,
              random.Pick<int64_t>({16, 32, 48, 64}),
              {}};
  }
  if (family.weights == Weights::kDepthwise3x3) {
    c.window.z = {};
    for (kernel::WindowAxis* axis : {&c.window.y, &c.window.x}) {
      *axis = {
          random.Int(3, axis == &c.window.x ? 35 : 6), 0, 3, random.Int(1, 2), 1, random.Int(0, 3)};
      axis->out = (axis->in + 2 * axis->pad - 3) / axis->stride + 1;
    }
    filter.out_channels = filter.groups = random.Pick<int64_t>({32, 33, 64, 88, 259, 300});
  }
  if (family.weights == Weights::kThin) filter = {1, random.Int(1, 8), 0, filter.group_inputs, {}};
  if (family.calm_data) filter.out_channels = filter.groups * random.Pick<int64_t>({33, 64, 90});
  filter.taps = c.window.taps();
  filter.weights =
      random.Codes(DType::kInt8, {filter.out_channels * filter.depth()}).ToVector<int8_t>();
  filter.weights[0] = filter.weights[1] = INT8_MAX;
  for (int64_t i = 0;
       family.weights == Weights::kPairBounded && i < filter.out_channels * filter.depth(); ++i) {
    if (i % filter.depth() % 2 == 0) continue;
    const int8_t first = filter.weights[i - 1];
    filter.weights[i] =
        static_cast<int8_t>(std::clamp(first + filter.weights[i], -128, 128) - first);
  }
  const DType dtype = random.Pick({DType::kUint8, DType::kInt8});
  c.data = Guarded(random.Codes(dtype, {c.window.in_pixels(), filter.in_channels()}));
  if (family.calm_data) {
    Calm(random, c.data);
  } else if (random.Int(0, 4) == 0) {
    std::memset(c.data.raw(), dtype == DType::kUint8 ? 255 : 127, c.data.bytes());
  }
  c.zero_point = dtype == DType::kUint8 ? random.Pick({0, 7, 128, 255}) : 0;
  for (int64_t i = 0; i < filter.out_channels; ++i) {
    c.bias.push_back(static_cast<int32_t>(random.Int(-(1 << 30), 1 << 30)));
  }
  return c;
}

class FastConv : public testing::TestWithParam<Family> {};

TEST_P(FastConv, GivesThePlainKernelsSums) {
  const Family& family = GetParam();
  if (!CpuHas(family.isa)) GTEST_SKIP() << "needs " << kernel::ToString(family.isa);
  int chosen = 0;
  for (unsigned seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const Case c = RandomCase(random, family);
    const ThreadScope threads(static_cast<int>(random.Int(1, 3)));
    const auto fast = family.forced != nullptr ? kernel::PackGemmConv(c.filter, *family.forced)
                                               : kernel::PackConv(c.filter, c.window, family.isa);
    chosen += fast->name(c.window).rfind(family.kernel, 0) == 0 ? 1 : 0;
    ASSERT_TRUE(SameBits(c.Sums(*fast), c.Sums(*kernel::reference::PackConv(c.filter))))
        << "seed " << seed;
    const std::vector<uint8_t> doubled = c.Doubled(*fast).ToVector<uint8_t>();
    ASSERT_EQ(doubled, std::vector<uint8_t>(doubled.size(), 2)) << "seed " << seed;
  }
  EXPECT_GE(chosen, 30) << "too few shapes took this kernel";
}

/// Some kernels finish their sums in registers.
TEST_P(FastConv, FinishesAsThePlainKernelDoes) {
  const Family& family = GetParam();
  if (!CpuHas(family.isa)) GTEST_SKIP() << "needs " << kernel::ToString(family.isa);
  const kernel::Function gelu{kernel::Unary("gelu")};
  for (unsigned seed = 0; seed < 60; ++seed) {
    Random random(seed);
    Case c = RandomCase(random, family);
    const int64_t channels = c.filter.out_channels;
    const Shape shape{c.window.out_pixels(), channels};
    for (int32_t& bias : c.bias) bias %= 5000;
    // Powers of two provoke ties, and the last overflows every type.
    std::vector<float> values(channels);
    for (float& value : values) value = random.Pick({0x1p-9F, 0.0037F, -0.0011F, 0.0F, 1e9F});
    const Tensor factors = Guarded(Tensor({channels}, values));
    const Tensor shifts = Guarded(random.Normal({channels}));
    const Tensor weight_sums = Guarded(Tensor({channels}, kernel::RowSums(c.filter)));
    const Tensor residual =
        Guarded(random.Codes(random.Pick({DType::kUint8, DType::kInt8, DType::kInt32}), shape));
    std::vector<Encoding> encodings(shape[0]);
    for (Encoding& row : encodings) {
      row = EncodingOf(Range{random.Pick({0.0F, -1.0F}), random.Pick({0.0F, 3.0F})}, DType::kUint8);
    }
    const kernel::FloatScaling scaling{encodings.data(), random.Int(0, 1),
                                       weight_sums.data<int32_t>(), factors.data<float>(),
                                       shifts.data<float>()};

    kernel::Epilogue epilogue;
    epilogue.bias = c.bias.data();
    DType dtype = random.Pick({DType::kUint8, DType::kInt8});
    Encoding encoding = EncodingOf(Range{random.Pick({0.0F, -1.0F}), 3}, dtype);
    encoding.lowest = random.Pick({encoding.lowest, encoding.zero_point});
    encoding.highest = random.Pick({encoding.highest, 100});
    if (seed % 3 == 0) {
      dtype = DType::kFloat32;
      epilogue.scaling = &scaling;
      if (seed % 2 == 0) epilogue.then = &gelu;
    } else {
      epilogue.factors = factors.data<float>();
    }
    if (seed % 3 == 1) {
      epilogue.residual = {residual.raw(),
                           residual.dtype(),
                           channels,
                           residual.dtype() == DType::kUint8 ? 9 : 0,
                           shifts.data<float>(),
                           0,
                           random.Int(0, 1) == 0};
    }
    const auto run = [&](kernel::Isa isa) {
      const kernel::IsaOverride only(isa);
      const ThreadScope threads(static_cast<int>(random.Int(1, 3)));
      Tensor out = Guarded(Tensor(dtype, shape));
      epilogue.out = {out.raw(), dtype, channels, encoding};
      c.Run(*kernel::PackConv(c.filter, c.window, isa), epilogue);
      return out;
    };
    ASSERT_TRUE(SameBits(run(family.isa), run(Isa::kScalar))) << "seed " << seed;
  }
}

/// The sums of int16 data, from the plain kernel's for three parts of each code.
std::vector<float> Int16Sums(Case c, const std::vector<int16_t>& codes) {
  std::vector<double> sums(c.window.out_pixels() * c.filter.out_channels);
  c.data = Tensor(DType::kInt8, c.data.shape());
  for (const int shift : {0, 6, 12}) {
    std::transform(codes.begin(), codes.end(), c.data.data<int8_t>(),
                   [=](int code) { return static_cast<int8_t>(code / (1 << shift) % 64); });
    const std::vector<double> part = Values(c.Sums(*kernel::reference::PackConv(c.filter)));
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += part[i] * (1 << shift);
  }
  return {sums.begin(), sums.end()};
}

TEST_P(FastConv, GivesExactSumsOfInt16Data) {
  const Family& family = GetParam();
  if (!CpuHas(family.isa)) GTEST_SKIP() << "needs " << kernel::ToString(family.isa);
  for (unsigned seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Case c = RandomCase(random, family);
    const int64_t channels = c.filter.out_channels;
    c.zero_point = 0;
    c.bias.assign(channels, 0);
    std::vector<int16_t> codes(c.data.size());
    for (int16_t& code : codes) {
      code = static_cast<int16_t>(seed % 4 == 0 ? INT16_MIN : random.Int(INT16_MIN, INT16_MAX));
    }
    const std::vector<float> expected = Int16Sums(c, codes);
    c.data = Guarded(Tensor(DType::kInt16, c.data.shape()));
    std::memcpy(c.data.raw(), codes.data(), c.data.bytes());

    const Tensor results = Guarded(Tensor(DType::kFloat32, {c.window.out_pixels(), channels}));
    const Encoding unit{1, 0, INT16_MIN, INT16_MAX};
    const std::vector<float> ones(channels, 1);
    const std::vector<float> zeros(channels);
    const kernel::FloatScaling scaling{&unit, 0, c.bias.data(), ones.data(), zeros.data()};
    kernel::Epilogue epilogue;
    epilogue.bias = c.bias.data();
    epilogue.scaling = &scaling;
    epilogue.out = {results.raw(), DType::kFloat32, channels, {}};
    const ThreadScope threads(static_cast<int>(random.Int(1, 3)));
    c.Run(*kernel::PackInt16Conv(c.filter, c.window, family.isa), epilogue);
    ASSERT_EQ(results.ToVector<float>(), expected) << "seed " << seed;
  }
}

std::vector<Family> Families() {
  std::vector<Family> families{
      {"portable widened", Isa::kPortable, Weights::kAny},
      {"portable depthwise", Isa::kPortable, Weights::kDepthwise},
#ifdef __x86_64__
      {"avx2 pairs", Isa::kAvx2, Weights::kPairBounded},
      {"avx2 short sums", Isa::kAvx2, Weights::kPairBounded, true},
      {"avx2 widened", Isa::kAvx2, Weights::kAny},
      {"avx2 depthwise", Isa::kAvx2, Weights::kDepthwise},
      {"avx2 depthwise 3x3", Isa::kAvx2, Weights::kDepthwise3x3},
      {"avx2 widened, thin", Isa::kAvx2, Weights::kThin},
      {"avx2 winograd", Isa::kAvx2, Weights::kForWinograd},
      {"avx_vnni", Isa::kAvxVnni, Weights::kAny},
      {"avx512_vnni", Isa::kAvx512Vnni, Weights::kAny},
      {"avx512_vnni depthwise", Isa::kAvx512Vnni, Weights::kDepthwise},
      {"avx512_vnni depthwise 3x3", Isa::kAvx512Vnni, Weights::kDepthwise3x3},
      {"avx512_vnni, thin", Isa::kAvx512Vnni, Weights::kThin},
      {"avx512_vnni winograd", Isa::kAvx512Vnni, Weights::kForWinograd},
#else
      {"dotprod", Isa::kDotProduct, Weights::kAny},
      {"i8mm", Isa::kI8mm, Weights::kAny},
#endif
  };
  // PackConv may pass these over, for the layers here or after their trial.
  for (const kernel::MicroKernel* micro : kernel::MicroKernels()) {
    if (micro->is_on_trial)
      families.push_back({micro->name, micro->needs, Weights::kAny, false, micro});
  }
  return families;
}

INSTANTIATE_TEST_SUITE_P(All, FastConv, testing::ValuesIn(Families()));

TEST(ShortSums, AreExactWhereOneRowLeavesInt16) {
  if (!CpuHas(Isa::kAvx2)) GTEST_SKIP() << "needs AVX2";
  // Data along the weights meets the bound with equality. Each size passes through all places.
  constexpr int64_t kRows = 64;
  constexpr int64_t kDepth = 76;
  for (const int weight : {64, -64, 37}) {
    for (const int centre : {0, 128, 255}) {
      for (int code = 0; code <= UINT8_MAX; ++code) {
        std::vector<double> codes(kRows * kDepth, centre);
        const int64_t row = code % kRows;
        std::fill_n(codes.begin() + row * kDepth, kDepth, code);
        const Case c{{1, 32, 1, kDepth, std::vector(32 * kDepth, static_cast<int8_t>(weight))},
                     {1, {}, {}, {kRows, kRows}},
                     Of(DType::kUint8, codes),
                     0,
                     std::vector<int32_t>(32)};
        const ThreadScope threads(1);
        const auto conv = kernel::PackConv(c.filter, c.window, Isa::kAvx2);
        ASSERT_EQ(conv->name(c.window), "avx2 short sums");
        std::vector<int32_t> expected(kRows * 32, kDepth * weight * centre);
        std::fill_n(expected.begin() + row * 32, 32, kDepth * weight * code);
        ASSERT_EQ(c.Sums(*conv).ToVector<int32_t>(), expected)
            << weight << " by " << code << " among " << centre;
      }
    }
  }
}

TEST(Winograd, IsExactUpToItsBoundAndStepsAsideBeyondIt) {
  if (!CpuHas(Isa::kAvx2)) GTEST_SKIP() << "needs AVX2";
  // 9 * 112 * 128 * 255 is just below 2^25.
  for (const int64_t inputs : {112, 128}) {
    const kernel::WindowAxis axis{6, 4, 3, 1, 1, 0};
    const Case c{{1, 16, 9, inputs, std::vector<int8_t>(16 * 9 * inputs, -128)},
                 {1, {}, axis, axis},
                 Of(DType::kUint8, std::vector(36 * inputs, 255.0)),
                 0,
                 std::vector<int32_t>(16)};
    const auto conv = kernel::PackConv(c.filter, c.window, Isa::kAvx2);
    EXPECT_EQ(conv->name(c.window), inputs == 112 ? "avx2 winograd" : "avx2 widened");
    EXPECT_THAT(Values(c.Sums(*conv)), testing::Each(-9 * inputs * 128 * 255));
  }
}

TEST(PairBound, AllowsASumOf128AndNoMore) {
  const auto bounded = [](std::vector<int8_t> row) {
    return kernel::IsPairBounded({1, 1, 1, 4, std::move(row)});
  };
  EXPECT_TRUE(bounded({127, 1, -128, 0}));
  EXPECT_TRUE(bounded({-128, 127, 127, -128}));
  EXPECT_FALSE(bounded({0, 0, 127, 2}));
  EXPECT_FALSE(bounded({-128, -1, 0, 0}));
}

TEST(Isa, AnUnknownNameIsRefusedWithTheChoices) {
  EXPECT_EQ(kernel::ChooseIsa("scalar"), Isa::kScalar);
  EXPECT_THAT(ErrorOf([] { kernel::ChooseIsa("mmx"); }), Mentions("REQUANT_ISA", "mmx", "scalar"));
}

}  // namespace
}  // namespace requant::test
