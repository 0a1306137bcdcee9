#include "support/tensors.h"

#include <cmath>
#include <cstring>

namespace requant::test {

Tensor Of(DType dtype, const std::vector<double>& values, const std::optional<Shape>& shape) {
  return Tensor(shape.value_or(Shape{static_cast<int64_t>(values.size())}), values).As(dtype);
}

Tensor Evenly(double first, double last, int64_t count) {
  Tensor values(DType::kFloat32, {count});
  auto* data = values.data<float>();
  const double step = (last - first) / static_cast<double>(count - 1);
  for (int64_t i = 0; i < count; ++i) {
    data[i] = static_cast<float>(first + step * static_cast<double>(i));
  }
  return values;
}

Tensor Random::Normal(const Shape& shape, float deviation) {
  std::vector<float> values(shape.size());
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : values) value = normal(engine_);
  return {shape, values};
}

Tensor Random::Codes(DType dtype, const Shape& shape) {
  const int64_t most = dtype == DType::kUint8  ? UINT8_MAX
                       : dtype == DType::kInt8 ? INT8_MAX
                                               : INT32_MAX;
  const int64_t least = dtype == DType::kUint8 ? 0 : -most - 1;
  std::vector<int64_t> codes(shape.size());
  for (int64_t& code : codes) {
    const auto draw = engine_();
    code = draw % 8 == 0   ? most
           : draw % 8 == 1 ? least
                           : least + static_cast<int64_t>(engine_()) % (most - least + 1);
  }
  return Tensor(shape, codes).As(dtype);
}

testing::AssertionResult SameBits(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << "it is " << ToString(actual.dtype()) << ToString(actual.shape()) << ", not "
           << ToString(expected.dtype()) << ToString(expected.shape());
  }
  const Tensor a = actual.As(Layout::kRowMajor);
  const Tensor b = expected.As(Layout::kRowMajor);
  if (std::memcmp(a.raw(), b.raw(), a.bytes()) == 0) return testing::AssertionSuccess();
  const auto* first = static_cast<const char*>(a.raw());
  const char* differs =
      std::mismatch(first, first + a.bytes(), static_cast<const char*>(b.raw())).first;
  const size_t index = (differs - first) / SizeOf(a.dtype());
  return testing::AssertionFailure() << "element " << index << " of " << ToString(a.shape())
                                     << " is " << Values(a)[index] << ", not " << Values(b)[index];
}

double Sqnr(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return NAN;
  const std::vector<double> found = Values(actual);
  const std::vector<double> wanted = Values(expected);
  double signal = 0;
  double noise = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    signal += wanted[i] * wanted[i];
    noise += (found[i] - wanted[i]) * (found[i] - wanted[i]);
  }
  return 10 * std::log10(signal / noise);
}

}  // namespace requant::test
