// The one tester of the int8 convolution kernels: each against the plain one, bit for bit.

#include "kernel/integer_conv.h"

#include "core/threads.h"
#include "requant/plugin/format.h"
#include "support/errors.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

using kernel::Filter;
using kernel::Isa;
using kernel::Window;

struct Case {
  Filter filter;
  Window window;
  Tensor data;
  int32_t zero_point = 0;
  std::vector<int32_t> bias;

  Tensor Sums(const kernel::IntegerConv& conv) const {
    Tensor sums = Guarded(Tensor(DType::kInt32, {window.out_pixels(), filter.out_channels}));
    const auto scratch_bytes = static_cast<int64_t>(Aligned(conv.ScratchBytes(window)));
    const Tensor scratch = Guarded(Tensor(DType::kUint8, {scratch_bytes}));
    kernel::Epilogue epilogue;
    epilogue.bias = bias.data();
    epilogue.out = {sums.raw(), DType::kInt32, filter.out_channels, {}};
    conv.Run(window, {data.raw(), data.dtype(), zero_point}, epilogue,
             static_cast<std::byte*>(scratch.raw()));
    return sums;
  }
};

struct Family {
  std::string kernel;
  bool depthwise;
  bool pair_bounded;
  bool winograd = false;
};

void PrintTo(const Family& family, std::ostream* out) { *out << family.kernel; }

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
  filter.groups = family.depthwise ? random.Pick<int64_t>({2, 15, 16, 17, 32, 520})
                                   : random.Pick<int64_t>({1, 1, 1, 2, 3});
  filter.group_inputs = family.depthwise ? 1 : random.Pick<int64_t>({2, 3, 4, 5, 8, 11, 33});
  filter.out_channels =
      filter.groups * (family.depthwise ? 1 : random.Pick<int64_t>({1, 15, 16, 17, 64, 65}));
  if (family.winograd) {
    c.window.z = {};
    for (kernel::WindowAxis* axis : {&c.window.y, &c.window.x}) {
      const int64_t out = random.Pick<int64_t>({3, 4, 7, 14, 21});
      const int64_t pad = random.Int(0, 2);
      *axis = {out + 2 - 2 * pad, out, 3, 1, 1, pad};
    }
    filter = {1, random.Pick<int64_t>({1, 16, 17, 65, 128}), 0, random.Pick<int64_t>({16, 48}), {}};
  }
  filter.taps = c.window.taps();
  filter.weights =
      random.Codes(DType::kInt8, {filter.out_channels * filter.depth()}).ToVector<int8_t>();
  filter.weights[0] = filter.weights[1] = INT8_MAX;
  for (int64_t i = 0; family.pair_bounded && i < filter.out_channels * filter.depth(); ++i) {
    if (i % filter.depth() % 2 == 0) continue;
    const int8_t first = filter.weights[i - 1];
    filter.weights[i] =
        static_cast<int8_t>(std::clamp(first + filter.weights[i], -128, 128) - first);
  }
  const DType dtype = random.Pick({DType::kUint8, DType::kInt8});
  c.data = Guarded(random.Codes(dtype, {c.window.in_pixels(), filter.in_channels()}));
  if (random.Int(0, 4) == 0) {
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
  if (kernel::SupportedIsas().back() < Isa::kAvx2) GTEST_SKIP() << "needs AVX2";
  for (unsigned seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const Case c = RandomCase(random, GetParam());
    const ThreadScope threads(static_cast<int>(random.Int(1, 3)));
    const auto fast = kernel::PackConv(c.filter, c.window, Isa::kAvx2);
    ASSERT_EQ(fast->name(c.window), GetParam().kernel) << "seed " << seed;
    ASSERT_TRUE(SameBits(c.Sums(*fast), c.Sums(*kernel::reference::PackConv(c.filter))))
        << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, FastConv,
                         testing::Values(Family{"avx2 pairs", false, true},
                                         Family{"avx2 widened", false, false},
                                         Family{"avx2 depthwise", true, false},
                                         Family{"avx2 winograd", false, false, true}));

TEST(Winograd, IsExactUpToItsBoundAndStepsAsideBeyondIt) {
  if (kernel::SupportedIsas().back() < Isa::kAvx2) GTEST_SKIP() << "needs AVX2";
  // 9 * 112 * 128 * 255 is just below 2^25.
  for (const int64_t inputs : {112, 128}) {
    const kernel::WindowAxis axis{6, 4, 3, 1, 1, 0};
    const Case c{{1, 1, 9, inputs, std::vector<int8_t>(9 * inputs, -128)},
                 {1, {}, axis, axis},
                 Of(DType::kUint8, std::vector(36 * inputs, 255.0)),
                 0,
                 {0}};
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
