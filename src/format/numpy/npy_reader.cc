#include <algorithm>
#include <utility>

#include "core/strided.h"
#include "format/numpy/npy.h"

namespace requant {
namespace {

constexpr int64_t kWindowBytes = int64_t{32} << 20;

void SwapBytes(const Tensor& tensor) {
  const size_t size = SizeOf(tensor.dtype());
  auto* element = static_cast<char*>(tensor.raw());
  for (const char* end = element + tensor.bytes(); element != end; element += size) {
    std::reverse(element, element + size);
  }
}

}  // namespace

NpyReader::NpyReader(std::unique_ptr<ByteSource> source)
    : source_(std::move(source)),
      header_(ReadNpyHeader(*source_)),
      data_start_(source_->position()) {}

Tensor NpyReader::ReadAll() { return ReadSamples(shape().rank() > 0 ? shape()[0] : 1); }

Tensor NpyReader::ReadSamples(int64_t count) {
  Shape part = shape();
  if (part.rank() > 0) part[0] = count;
  const bool is_scattered = header_.fortran_order && part.rank() > 1 && part.size() > 0;
  Tensor samples =
      is_scattered ? ReadFortranSamples(part) : source_->ReadTensor(header_.dtype, part);
  if (header_.big_endian) SwapBytes(samples);
  next_sample_ += count;
  return samples;
}

Tensor NpyReader::ReadFortranSamples(const Shape& shape) {
  if (next_sample_ + shape[0] > window_end_) LoadWindow(shape[0]);
  Shape strides = {1, window_end_ - window_first_};
  for (int axis = 1; axis + 1 < shape.rank(); ++axis) {
    strides.push_back(strides.back() * shape[axis]);
  }
  const size_t size = SizeOf(header_.dtype);
  void* first = static_cast<char*>(window_.raw()) + (next_sample_ - window_first_) * size;
  Tensor samples(header_.dtype, shape);
  CopyStrided(shape, size, {first, strides}, {samples.raw(), samples.strides()});
  return samples;
}

void NpyReader::LoadWindow(int64_t at_least) {
  const auto size = static_cast<int64_t>(SizeOf(header_.dtype));
  const int64_t total = shape()[0];
  const int64_t elements = shape().size(1, shape().rank());
  const int64_t count =
      std::min(std::max(at_least, kWindowBytes / (elements * size)), total - next_sample_);
  window_ = Tensor();  // Frees the old window before the new one is made.
  window_ = InFile(name(), [&] { return Tensor(header_.dtype, {elements, count}); });
  for (int64_t element = 0; element < elements; ++element) {
    source_->Seek(data_start_ + (element * total + next_sample_) * size);
    source_->Read(static_cast<char*>(window_.raw()) + element * count * size, count * size);
  }
  window_first_ = next_sample_;
  window_end_ = next_sample_ + count;
}

}  // namespace requant
