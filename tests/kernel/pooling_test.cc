#include "kernel/pooling/pooling.h"

#include "kernel/isa.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

kernel::WindowAxis RandomPoolingAxis(Random& random, int64_t most) {
  const int64_t kernel = random.Int(1, 4);
  const int64_t stride = random.Int(1, 3);
  const int64_t pad = random.Int(0, kernel - 1);
  const int64_t in = random.Int(kernel, std::max(kernel, most));
  return {in, (in + 2 * pad - kernel) / stride + 1, kernel, stride, 1, pad};
}

TEST(MaxPooling, ByLinesGivesThePlainKernelsCodes) {
  if (kernel::SupportedIsas().size() == 1) GTEST_SKIP() << "needs vector instructions";
  for (unsigned seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const kernel::Window window{
        random.Int(1, 2),
        random.Int(0, 5) == 0 ? RandomPoolingAxis(random, 3) : kernel::WindowAxis{},
        RandomPoolingAxis(random, 6), RandomPoolingAxis(random, 40)};
    const int64_t channels = random.Pick<int64_t>({1, 6, 32, 33, 700});
    const DType dtype = random.Pick({DType::kUint8, DType::kInt8});
    const Tensor in =
        Guarded(random.Codes(dtype, {window.batch, channels, window.z.in, window.y.in, window.x.in})
                    .As(Layout::kChannelsLast));
    const Shape shape{window.batch, channels, window.z.out, window.y.out, window.x.out};
    const Tensor fast = Guarded(Tensor(dtype, shape, Layout::kChannelsLast));
    const Tensor plain(dtype, shape, Layout::kChannelsLast);
    {
      const kernel::IsaOverride best(kernel::SupportedIsas().back());
      ASSERT_TRUE(kernel::TryMaxPoolCodes({window}, in, fast));
    }
    const kernel::IsaOverride scalar(kernel::Isa::kScalar);
    kernel::PoolCodes({window}, in, {}, plain, {});
    ASSERT_TRUE(SameBits(fast, plain)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace requant::test
