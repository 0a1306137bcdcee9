#include "kernel/conv/epilogue.h"

#include "kernel/isa.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

TEST(Epilogue, RoundsAsThePlainKernelDoes) {
  for (unsigned seed = 0; seed < 600; ++seed) {
    Random random(seed);
    const int64_t rows = random.Pick<int64_t>({1, 3, 4, 5, 7, 16});
    const int64_t cols = random.Pick<int64_t>({1, 7, 8, 10, 16, 24, 31, 32, 58, 64});
    const auto factors = [&](float scale) {
      std::vector<float> values(cols);
      // Halves provoke ties, and the last kind overflows every type.
      for (float& value : values) value = scale * random.Pick({0.5F, 0.0371F, -0.11F, 0.0F, 1e9F});
      return Guarded(Tensor({cols}, values));
    };
    std::vector<int32_t> sums(rows * cols);
    for (int32_t& sum : sums) sum = static_cast<int32_t>(random.Int(-3000, 3000));
    const Tensor block = Guarded(Tensor({rows * cols}, sums));
    const Tensor sum_factors = factors(1);
    const Tensor residual_factors = factors(2);
    const DType residual_type = random.Pick({DType::kUint8, DType::kInt8, DType::kInt32});
    const Tensor residual = Guarded(random.Codes(residual_type, {rows, cols}));

    kernel::Epilogue epilogue;
    epilogue.factors = sum_factors.data<float>();
    if (random.Int(0, 1) == 0) {
      epilogue.residual = {residual.raw(),
                           residual_type,
                           cols,
                           residual_type == DType::kUint8 ? 9 : 0,
                           residual_factors.data<float>(),
                           0,
                           random.Int(0, 1) == 0};
    }
    const DType dtype = random.Pick({DType::kUint8, DType::kInt8});
    Encoding encoding = EncodingOf(Range{random.Pick({0.0F, -1.0F}), 3}, dtype);
    encoding.lowest = random.Pick({encoding.lowest, encoding.zero_point});
    encoding.highest = random.Pick({encoding.highest, 100});
    const auto finish = [&](kernel::Isa isa) {
      const kernel::IsaOverride chosen(isa);
      Tensor out = Guarded(Tensor(dtype, {rows, cols}));
      epilogue.out = {out.raw(), dtype, cols, encoding};
      epilogue.Finish({block.data<int32_t>(), cols, 0, rows, 0, cols});
      return out;
    };
    for (const kernel::Isa isa : kernel::SupportedIsas()) {
      ASSERT_TRUE(SameBits(finish(isa), finish(kernel::Isa::kScalar))) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace requant::test
