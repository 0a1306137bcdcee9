#include "commands/random_feed.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "requant/error.h"

namespace requant::cli {
namespace {

Shape ConcreteShape(const TensorInfo& input) {
  std::optional<Shape> shape = input.shape;
  if (shape && shape->rank() > 0 && (*shape)[0] == Shape::kOpen) (*shape)[0] = 1;
  if (!shape || shape->has_open_extent()) {
    throw Error(
        fmt::format("the model leaves the shape of its input '{0}' open. Give it, as in "
                    "--shape {0}=1,3,224,224",
                    input.name));
  }
  return *shape;
}

/// Codes take their whole range. Other values are from 0 to 1, which is also valid as an index.
std::uniform_real_distribution<float> ValuesOf(DType dtype) {
  using Uniform = std::uniform_real_distribution<float>;
  if (dtype == DType::kUint8) return Uniform(0, 256);
  if (dtype == DType::kInt8) return Uniform(-128, 128);
  return Uniform(0, 1);
}

}  // namespace

Feed RandomFeed(const std::vector<TensorInfo>& inputs) {
  std::mt19937 generator(1);
  Feed feed;
  for (const TensorInfo& input : inputs) {
    const DType dtype = input.dtype.value_or(DType::kFloat32);
    const Tensor values(DType::kFloat32, ConcreteShape(input));
    auto distribution = ValuesOf(dtype);
    std::generate_n(values.data<float>(), values.size(), [&] { return distribution(generator); });
    feed[input.name] = values.As(dtype);
  }
  return feed;
}

}  // namespace requant::cli
