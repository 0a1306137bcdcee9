#include "kernel/elementwise/rows.h"

#include <gmock/gmock.h>

#include <cfloat>

#include "kernel/isa.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

/// The codes, and then the minima and the maxima.
std::vector<Tensor> RoundedRows(const Tensor& values, kernel::Isa isa) {
  const kernel::IsaOverride chosen(isa);
  const int64_t rows = values.shape()[0];
  std::vector<Tensor> out{Guarded(Tensor(DType::kUint8, values.shape())),
                          Guarded(Tensor(DType::kFloat32, {rows})),
                          Guarded(Tensor(DType::kFloat32, {rows}))};
  kernel::QuantizeRows({values.data<float>(), rows, values.shape()[1], DType::kUint8, out[0].raw(),
                        out[1].data<float>(), out[2].data<float>()});
  return out;
}

TEST(QuantizeRows, GivesThePlainCodesAtAnyLength) {
  Random random(3);
  for (const int64_t cols : {1, 3, 7, 8, 9, 16, 17, 24, 31, 32, 33, 100, 5000}) {
    const Tensor values = Guarded(random.Normal({cols < 8 ? 300 : 40, cols}, 3));
    auto* data = values.data<float>();
    int64_t row = 0;
    for (const float odd : {NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX}) {
      data[row++ * cols + random.Int(0, cols - 1)] = odd;
    }
    for (const float all : {0.0F, 1e-40F, 2.5F, -2.5F, NAN})
      std::fill_n(data + row++ * cols, cols, all);
    const std::vector<Tensor> plain = RoundedRows(values, kernel::Isa::kScalar);
    for (const kernel::Isa isa : kernel::SupportedIsas()) {
      const std::vector<Tensor> fast = RoundedRows(values, isa);
      for (size_t i = 0; i < plain.size(); ++i) EXPECT_TRUE(SameBits(fast[i], plain[i])) << cols;
    }
  }
}

TEST(QuantizeRows, SpreadsEachRowOverAllCodes) {
  const Tensor values =
      Floats({-1, 0, 1, 2, 3, 4, 0.2, 0.1, 0, 51, 102, 153, 204, 255, 1, 2}, Shape{2, 8});
  EXPECT_THAT(
      Values(RoundedRows(values, kernel::ActiveIsa())[0]),
      testing::ElementsAre(0, 51, 102, 153, 204, 255, 61, 56, 0, 51, 102, 153, 204, 255, 1, 2));
}

}  // namespace
}  // namespace requant::test
