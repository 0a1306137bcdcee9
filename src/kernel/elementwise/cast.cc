#include "kernel/elementwise/cast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/dtype.h"
#include "core/strided.h"
#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

/// A byte from a file may hold any value, which a C++ bool must not.
enum class Flag : uint8_t {};

/// Calls `body` with a pointer to the elements.
template <class Body>
void WithElements(const Tensor& tensor, const Body& body) {
  switch (tensor.dtype()) {
    case DType::kFloat32:
      return body(static_cast<float*>(tensor.raw()));
    case DType::kFloat64:
      return body(static_cast<double*>(tensor.raw()));
    case DType::kBool:
      return body(static_cast<Flag*>(tensor.raw()));
    case DType::kInt8:
      return body(static_cast<int8_t*>(tensor.raw()));
    case DType::kUint8:
      return body(static_cast<uint8_t*>(tensor.raw()));
    case DType::kInt16:
      return body(static_cast<int16_t*>(tensor.raw()));
    case DType::kUint16:
      return body(static_cast<uint16_t*>(tensor.raw()));
    case DType::kInt32:
      return body(static_cast<int32_t*>(tensor.raw()));
    case DType::kUint32:
      return body(static_cast<uint32_t*>(tensor.raw()));
    case DType::kInt64:
      return body(static_cast<int64_t*>(tensor.raw()));
    case DType::kUint64:
      return body(static_cast<uint64_t*>(tensor.raw()));
    default:
      Fail("there is no arithmetic in {}. Cast the tensor to float32", tensor.dtype());
  }
}

template <class To, class From>
To Convert(From value) {
  if constexpr (std::is_same_v<From, Flag>) {
    return value != Flag{} ? 1 : 0;
  } else if constexpr (std::is_same_v<To, Flag>) {
    return static_cast<Flag>(value != 0);
  } else if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, Integer>) {
    return Convert<int64_t>(value);
  } else if constexpr (std::is_floating_point_v<From> && !std::is_floating_point_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class Work>
void CastThrough(const Tensor& from, const Tensor& to) {
  ParallelFor(from.size(), GrainFor(1), [&](int64_t begin, int64_t end, int) {
    constexpr int64_t kChunk = 256;
    std::array<Work, kChunk> values;
    for (int64_t at = begin; at < end; at += kChunk) {
      const int64_t count = std::min(kChunk, end - at);
      Load(from, at, 1, count, values.data());
      Store(values.data(), count, to, at);
    }
  });
}

template <class T>
void SelectBlock(const BlockLoop::Block& block, const void* condition, const void* x_data,
                 const void* y_data, void* out_data) {
  const int64_t cols = block.cols;
  const int64_t flag_step = block.at[1].col_stride;
  const int64_t x_step = block.at[2].col_stride;
  const int64_t y_step = block.at[3].col_stride;
  for (int64_t row = 0; row < block.rows; ++row) {
    const auto start = [&](int array) {
      return block.at[array].offset + row * block.at[array].row_stride;
    };
    T* out = static_cast<T*>(out_data) + start(0);
    const uint8_t* flags = static_cast<const uint8_t*>(condition) + start(1);
    const T* x = static_cast<const T*>(x_data) + start(2);
    const T* y = static_cast<const T*>(y_data) + start(3);
    const auto select = [=](auto flag_stride, auto x_stride, auto y_stride) {
      for (int64_t col = 0; col < cols; ++col) {
        // Without a branch, which a mask made from data would defeat.
        const auto mask = static_cast<T>(flags[col * flag_stride] != 0 ? ~T{0} : 0);
        out[col] = (x[col * x_stride] & mask) | (y[col * y_stride] & ~mask);
      }
    };
    // Only strides that are constants let the loop vectorize.
    constexpr std::integral_constant<int64_t, 0> kSingle;
    constexpr std::integral_constant<int64_t, 1> kDense;
    if (flag_step != 1 || x_step > 1 || y_step > 1) {
      select(flag_step, x_step, y_step);
    } else if (x_step == 0) {
      y_step == 0 ? select(kDense, kSingle, kSingle) : select(kDense, kSingle, kDense);
    } else {
      y_step == 0 ? select(kDense, kDense, kSingle) : select(kDense, kDense, kDense);
    }
  }
}

}  // namespace

template <class Work>
void Load(const Tensor& from, int64_t offset, int64_t stride, int64_t count, Work* to) {
  WithElements(from, [=](const auto* elements) {
    const auto* first = elements + offset;
    const auto convert = [](auto element) { return Convert<Work>(element); };
    if (stride == 1) return void(std::transform(first, first + count, to, convert));
    if (stride == 0 && count > 0) return void(std::fill_n(to, count, convert(*first)));
    for (int64_t i = 0; i < count; ++i) to[i] = convert(first[i * stride]);
  });
}

template <class Work>
void Store(const Work* from, int64_t count, const Tensor& to, int64_t offset) {
  WithElements(to, [=](auto* elements) {
    using Element = std::remove_pointer_t<decltype(elements)>;
    std::transform(from, from + count, elements + offset,
                   [](Work value) { return Convert<Element>(value); });
  });
}

template void Load(const Tensor&, int64_t, int64_t, int64_t, float*);
template void Load(const Tensor&, int64_t, int64_t, int64_t, Integer*);
template void Load(const Tensor&, int64_t, int64_t, int64_t, double*);
template void Store(const double*, int64_t, const Tensor&, int64_t);
template void Store(const float*, int64_t, const Tensor&, int64_t);
template void Store(const Integer*, int64_t, const Tensor&, int64_t);

void Cast(const Tensor& from, const Tensor& to) {
  const auto is_only_stored = [](DType dtype) {
    return IsFloating(dtype) && dtype != DType::kFloat32;
  };
  if (from.dtype() == to.dtype() || is_only_stored(from.dtype()) || is_only_stored(to.dtype())) {
    ConvertElements(from.raw(), from.dtype(), to.raw(), to.dtype(), from.size());
  } else if (IsFloating(from.dtype()) || IsFloating(to.dtype())) {
    CastThrough<float>(from, to);
  } else {
    CastThrough<Integer>(from, to);
  }
}

void Select(const Tensor& condition, const Tensor& x, const Tensor& y, const Tensor& out) {
  const size_t bytes = SizeOf(out.dtype());
  const auto select = bytes == 1   ? SelectBlock<uint8_t>
                      : bytes == 2 ? SelectBlock<uint16_t>
                      : bytes == 4 ? SelectBlock<uint32_t>
                                   : SelectBlock<uint64_t>;
  const int rank = out.shape().rank();
  BlockLoop(out.shape(), {out.strides(), BroadcastStrides(condition, rank),
                          BroadcastStrides(x, rank), BroadcastStrides(y, rank)})
      .Run([&](const BlockLoop::Block& block) {
        select(block, condition.raw(), x.raw(), y.raw(), out.raw());
      });
}

}  // namespace requant::kernel
