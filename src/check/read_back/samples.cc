#include "check/read_back/samples.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "graph/inference/layout_hint.h"
#include "requant/convert.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// Codes take their whole range. Other values are from 0 to 1, which is also valid as an index.
std::uniform_real_distribution<float> ValuesOf(DType dtype) {
  using Uniform = std::uniform_real_distribution<float>;
  if (dtype == DType::kUint8) return Uniform(0, 256);
  if (dtype == DType::kInt8) return Uniform(-128, 128);
  return Uniform(0, 1);
}

/// Cuts an axis, or repeats it from its start. So indices and masks stay valid.
Tensor WithExtent(const Tensor& given, int axis, int64_t extent) {
  const Tensor tensor = given.As(Layout::kRowMajor);
  Shape shape = tensor.shape();
  const int64_t old_extent = shape[axis];
  if (extent == old_extent || tensor.size() == 0) return given;
  shape[axis] = extent;
  Tensor resized(tensor.dtype(), shape);
  const size_t bytes = shape.size(axis + 1, shape.rank()) * SizeOf(tensor.dtype());
  for (int64_t place = 0; place < shape.size(0, axis + 1); ++place) {
    const int64_t from = place / extent * old_extent + place % extent % old_extent;
    std::memcpy(static_cast<char*>(resized.raw()) + place * bytes,
                static_cast<const char*>(tensor.raw()) + from * bytes, bytes);
  }
  return resized;
}

/// The new extent of an open axis. `leads` is true of an input's first, which is usually the batch.
using Resizing = int64_t (*)(int64_t extent, bool leads);

Feed Resized(const Model& model, Feed feed, Resizing resizing) {
  for (const TensorInfo& input : model.inputs()) {
    Tensor& tensor = feed.at(input.name);
    const int rank = tensor.shape().rank();
    const bool is_declared = input.shape && input.shape->rank() == rank;
    bool leads = true;
    for (int axis = 0; axis < rank; ++axis) {
      if (is_declared ? (*input.shape)[axis] != Shape::kOpen : axis > 0) continue;
      tensor = WithExtent(tensor, axis, resizing(tensor.shape()[axis], leads));
      leads = false;
    }
  }
  return feed;
}

}  // namespace

Feed RandomFeed(const std::vector<TensorInfo>& inputs, unsigned seed) {
  std::mt19937 generator(seed);
  Feed feed;
  for (const TensorInfo& input : inputs) {
    std::optional<Shape> shape = input.shape;
    if (shape && shape->rank() > 0 && (*shape)[0] == Shape::kOpen) (*shape)[0] = 1;
    if (!shape || shape->has_open_extent()) {
      Fail(ErrorKind::kInvalidOption,
           "the model leaves the shape of its input '{}' open. Give it, as in {}", input.name,
           ShapeExample(input.name, input.dtype, input.shape));
    }
    const DType dtype = input.dtype.value_or(DType::kFloat32);
    const Tensor values(DType::kFloat32, *shape);
    auto distribution = ValuesOf(dtype);
    std::generate_n(values.data<float>(), values.size(), [&] { return distribution(generator); });
    feed[input.name] = values.As(dtype);
  }
  return feed;
}

std::string SizesOf(const Feed& feed) {
  std::string sizes;
  for (const auto& [name, tensor] : feed)
    sizes += Format("{}{} {}", sizes.empty() ? "" : ", ", name, tensor.shape());
  return sizes;
}

std::vector<Feed> AtSeveralSizes(const Model& model, const Feed& sample) {
  std::set<std::string> seen{SizesOf(sample)};
  std::vector<Feed> feeds{sample};
  // Many a model takes only multiples of its stride, and padding goes wrong at the others.
  for (const Resizing resizing : std::initializer_list<Resizing>{
           [](int64_t extent, bool leads) { return leads ? int64_t{1} : extent; },
           // The batch may come after the steps of a sequence.
           [](int64_t /*extent*/, bool /*leads*/) { return int64_t{1}; },
           [](int64_t extent, bool leads) {
             return leads && extent > 8 ? extent / 2 + 1 : extent + 1;
           },
           [](int64_t extent, bool leads) {
             return extent >= 64 ? extent / 2 : leads ? 2 : 2 * extent;
           }}) {
    Feed feed = Resized(model, sample, resizing);
    if (seen.insert(SizesOf(feed)).second) feeds.push_back(std::move(feed));
  }
  return feeds;
}

}  // namespace requant
