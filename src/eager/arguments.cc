#include "eager/arguments.h"

#include <atomic>
#include <utility>

#include "core/strided.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

/// 0 for the default.
std::atomic<int> chosen_threads{0};

}  // namespace

QTensor::QTensor(Tensor codes, float scale, int32_t zero_point)
    : codes_(std::move(codes)), scale_(scale), zero_point_(zero_point) {
  EncodingOf(scale, zero_point, codes_.dtype());  // Throws if one of the three is invalid.
  eager::RequireData(codes_);
}

ops::Scalar::Scalar(double value) : value_(value) {}

ops::Scalar::Scalar(const Tensor& tensor) {
  if (tensor.size() != 1) {
    Fail("a scalar must have one element, but has the shape {}. Quantize it, and use add",
         tensor.shape());
  }
  eager::RequireData(tensor);
  value_ = tensor.ToVector<double>()[0];
}

void ops::set_threads(int threads) {
  chosen_threads = threads == 0 ? 0 : ResolveThreadCount(threads);
}

namespace eager {

void RequireData(const Tensor& tensor) {
  if (tensor.size() > 0 && !tensor.has_data()) {
    Fail("a tensor of shape {} has no memory. Allocate it, or view an array", tensor.shape());
  }
}

void RequireFloat(const char* function, const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat32) {
    Fail("{}: a tensor without a scale must be float32, but is {}. Convert it first", function,
         tensor.dtype());
  }
  RequireData(tensor);
}

void RequireOutput(const char* function, const Tensor& out, DType dtype, const Shape& shape) {
  if (out.dtype() != dtype || out.shape() != shape) {
    Fail("{}: the output is {} {}, but must be {} {} like the result", function, out.dtype(),
         out.shape(), dtype, shape);
  }
  RequireData(out);
}

Tensor SafeToRead(const Tensor& in, const Tensor& out) {
  const auto in_start = reinterpret_cast<uintptr_t>(in.raw());
  const auto out_start = reinterpret_cast<uintptr_t>(out.raw());
  if (in_start + in.bytes() <= out_start || out_start + out.bytes() <= in_start) return in;
  const int rank = out.shape().rank();
  const bool in_step =
      in_start == out_start && BroadcastStrides(in, rank) == BroadcastStrides(out, rank);
  return in_step ? in : in.Clone();
}

ThreadScope ChosenThreads() {
  const int threads = chosen_threads;
  return ThreadScope(threads > 0 ? threads : WorkerCount());
}

}  // namespace eager
}  // namespace requant
