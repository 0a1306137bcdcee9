#include "kernel/elementwise/bytes.h"

#include "kernel/isa.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

using kernel::ByteKernels;

/// Runs `write(kernels, out)` with the plain and the vector kernels, at lengths around each width.
class VectorBytes : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    if (kernel::SupportedIsas().size() == 1) GTEST_SKIP() << "needs vector instructions";
  }

  template <class Write>
  void ExpectSame(DType dtype, const Write& write) const {
    const Tensor plain = Guarded(Tensor(dtype, {GetParam()}));
    const Tensor fast = Guarded(Tensor(dtype, {GetParam()}));
    write(kernel::reference::kByteKernels, plain.raw());
    write(kernel::simd::kByteKernels, fast.raw());
    EXPECT_TRUE(SameBits(fast, plain));
  }

  Random random_{7};
};

TEST_P(VectorBytes, Clamp) {
  for (const DType dtype : {DType::kUint8, DType::kInt8, DType::kInt32}) {
    const Tensor in = Guarded(random_.Codes(dtype, {GetParam()}));
    ExpectSame(dtype, [&](const ByteKernels& kernels, void* out) {
      kernels.clamp(in.raw(), dtype, GetParam(), 3, 100, out);
    });
  }
}

TEST_P(VectorBytes, LookUp) {
  const Tensor in = Guarded(random_.Codes(DType::kUint8, {GetParam()}));
  kernel::ByteTable table;
  for (uint8_t& entry : table) entry = static_cast<uint8_t>(random_.Int(0, 255));
  ExpectSame(DType::kUint8, [&](const ByteKernels& kernels, void* out) {
    kernels.look_up(in.data<uint8_t>(), GetParam(), table, static_cast<uint8_t*>(out));
  });
}

TEST_P(VectorBytes, MaxAndSumOfAFootprint) {
  const int64_t channels = GetParam();
  const kernel::Footprint footprint{channels, {1, 2, 2}, {0, 3 * channels, channels}};
  for (const DType dtype : {DType::kUint8, DType::kInt8}) {
    const Tensor in = Guarded(random_.Codes(dtype, {2, 3, channels}));
    ExpectSame(dtype, [&](const ByteKernels& kernels, void* out) {
      kernels.max(in.raw(), dtype, footprint, channels, out);
    });
    ExpectSame(DType::kInt32, [&](const ByteKernels& kernels, void* out) {
      kernels.sum(in.raw(), dtype, 9, footprint, channels, static_cast<int32_t*>(out));
    });
  }
}

TEST_P(VectorBytes, ExtremesLeaveOutWhatIsNotFinite) {
  const int64_t count = GetParam() + 3;
  const Tensor in = Guarded(random_.Normal({count}));
  auto* values = in.data<float>();
  values[0] = NAN;
  values[1] = INFINITY;
  values[count - 1] = -INFINITY;
  const auto [least, most] = std::minmax_element(values + 2, values + count - 1);
  EXPECT_EQ(kernel::reference::kByteKernels.extremes(values, count), (Range{*least, *most}));
  EXPECT_EQ(kernel::simd::kByteKernels.extremes(values, count), (Range{*least, *most}));
}

INSTANTIATE_TEST_SUITE_P(Lengths, VectorBytes, testing::Values(1, 8, 31, 32, 43, 2000));

}  // namespace
}  // namespace requant::test
