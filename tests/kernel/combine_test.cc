#include "kernel/elementwise/combine.h"

#include "kernel/isa.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

using kernel::Formula;

int32_t RandomZeroPoint(Random& random, DType dtype) {
  return dtype == DType::kFloat32 || random.Flip()
             ? 0
             : random.Codes(dtype, {1}).ToVector<int32_t>()[0];
}

/// Powers of two make many ties, and the large factor saturates.
Tensor RandomFactors(Random& random, const Shape& shape, DType dtype) {
  std::vector<float> factors(shape.size());
  for (float& factor : factors) {
    factor = random.Pick({0.5F, 0.25F, random.Real(0.01F, 2), random.Real(-1, -0.01F), 0x1p50F});
    if (dtype == DType::kInt32) factor *= 0x1p-23F;
  }
  return Guarded(Tensor(shape, factors));
}

kernel::Term RandomTerm(Random& random, const Shape& shape, DType dtype) {
  const auto broadcast = [&](int one_in) {
    Shape smaller = shape;
    for (int64_t& extent : smaller) extent = random.Int(1, one_in) == 1 ? 1 : extent;
    return smaller;
  };
  Tensor data = dtype == DType::kFloat32 ? random.Normal(broadcast(6), 50)
                                         : random.Codes(dtype, broadcast(6));
  if (dtype == DType::kFloat32) {
    for (const float special : {NAN, INFINITY, -INFINITY, 4e9F, 2.5F}) {
      data.data<float>()[random.Int(0, data.size() - 1)] = special;
    }
  }
  return {Guarded(data.As(random.Pick({Layout::kRowMajor, Layout::kChannelsLast}))),
          RandomZeroPoint(random, dtype),
          RandomFactors(random, random.Flip() ? Shape{1} : broadcast(2), dtype)};
}

class CombineFormula : public testing::TestWithParam<Formula> {};

TEST_P(CombineFormula, VectorsGiveThePlainKernelsBits) {
  if (kernel::SupportedIsas().size() == 1) GTEST_SKIP() << "needs vector instructions";
  const Formula formula = GetParam();
  for (unsigned seed = 0; seed < 300; ++seed) {
    Random random(seed);
    const Shape shape{random.Int(1, 2), random.Pick<int64_t>({1, 3, 8, 10, 33}),
                      random.Pick<int64_t>({1, 7, 32, 75, 150})};
    const auto code_type = [&] {
      return random.Pick({DType::kUint8, DType::kInt8, DType::kInt32});
    };
    const kernel::Term a =
        RandomTerm(random, shape, formula == Formula::kQuantize ? DType::kFloat32 : code_type());
    kernel::Term b = RandomTerm(random, shape, code_type());
    if (formula != Formula::kAdd && formula != Formula::kMultiply) b.data = {};
    const DType dtype =
        formula != Formula::kQuantize && random.Int(0, 3) == 0 ? DType::kFloat32 : code_type();
    Encoding encoding = dtype == DType::kFloat32
                            ? Encoding{}
                            : EncodingOf(1, RandomZeroPoint(random, dtype), dtype);
    if (random.Flip()) encoding.lowest = encoding.zero_point;
    const Layout layout = random.Pick({Layout::kRowMajor, Layout::kChannelsLast});
    const auto result = [&](kernel::Isa isa) {
      const kernel::IsaOverride only(isa);
      Tensor out = Guarded(Tensor(dtype, shape, layout));
      kernel::Combine(formula, a, b, out, encoding);
      return out;
    };
    ASSERT_TRUE(SameBits(result(kernel::SupportedIsas().back()), result(kernel::Isa::kScalar)))
        << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(All, CombineFormula,
                         testing::Values(Formula::kQuantize, Formula::kScale, Formula::kAdd,
                                         Formula::kMultiply, Formula::kShift, Formula::kLeaky));

TEST(Combine, BroadcastsDataAndFactorsInAnyLayout) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const Shape shape{2, random.Pick<int64_t>({1, 3}), random.Pick<int64_t>({1, 5, 1100})};
    const kernel::Term a = RandomTerm(random, shape, DType::kUint8);
    const kernel::Term b = RandomTerm(random, shape, DType::kInt8);
    const Tensor out(DType::kFloat32, shape,
                     random.Pick({Layout::kRowMajor, Layout::kChannelsLast}));
    kernel::Combine(Formula::kAdd, a, b, out, {});

    const auto stretched = [&](const Tensor& tensor) {
      const Tensor whole(tensor.dtype(), shape);
      Copy(tensor, whole);
      return whole.ToVector<float>();
    };
    std::vector<float> expected(shape.size(), -0.0F);
    for (const kernel::Term* term : {&a, &b}) {
      const std::vector<float> codes = stretched(term->data);
      const std::vector<float> factors = stretched(term->factors);
      for (size_t i = 0; i < codes.size(); ++i) {
        expected[i] += (codes[i] - static_cast<float>(term->zero_point)) * factors[i];
      }
    }
    ASSERT_TRUE(SameBits(out, Tensor(shape, expected))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace requant::test
