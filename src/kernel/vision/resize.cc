#include "kernel/vision/resize.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/memory.h"
#include "kernel/elementwise/math.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

AxisTaps Unchanged(int64_t extent) {
  AxisTaps taps{1, std::vector<int64_t>(extent), std::vector<float>(extent, 1)};
  std::iota(taps.inputs.begin(), taps.inputs.end(), 0);
  return taps;
}

template <class T>
T Rounded(float value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value;
  } else {
    // The sum has no bits left for a fraction, and the whole number in its lowest ones.
    return static_cast<T>(detail::BitCast<int32_t>(value + 0x1.8p23F));
  }
}

/// One output line from an input line whose pixels hold `inner` values each.
template <class T>
void BlendAlong(const AxisTaps& taps, int64_t inner, const float* __restrict line,
                T* __restrict out) {
  const int64_t count = taps.count;
  for (size_t first = 0; first < taps.inputs.size(); first += count, out += inner) {
    const int64_t* inputs = &taps.inputs[first];
    const float* weights = &taps.weights[first];
    if (count == 2) {
      const float* left = line + inputs[0] * inner;
      const float* right = line + inputs[1] * inner;
      const float left_weight = weights[0];
      const float right_weight = weights[1];
      for (int64_t i = 0; i < inner; ++i) {
        out[i] = Rounded<T>(left[i] * left_weight + right[i] * right_weight);
      }
      continue;
    }
    for (int64_t i = 0; i < inner; ++i) {
      float sum = 0;
      for (int64_t tap = 0; tap < count; ++tap) sum += line[inputs[tap] * inner + i] * weights[tap];
      out[i] = Rounded<T>(sum);
    }
  }
}

}  // namespace

float LinearWeight(float distance) { return std::max(1 - std::abs(distance), 0.0F); }

float CubicWeight(float distance, float a) {
  const float x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

Resizer::Resizer(const Tensor& in, const Tensor& out, std::vector<AxisTaps> taps)
    : along_{0, 1, Unchanged(1)} {
  std::vector<int> order(in.shape().rank());
  std::iota(order.begin(), order.end(), 0);
  if (in.layout() == Layout::kChannelsLast && order.size() > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  for (; !order.empty() && taps[order.back()].inputs.empty(); order.pop_back()) {
    inner_ *= out.shape()[order.back()];
  }
  in_line_size_ = inner_ * (order.empty() ? 1 : in.shape()[order.back()]);
  for (const int axis : order) {
    const int64_t extent = out.shape()[axis];
    if (taps[axis].inputs.empty()) taps[axis] = Unchanged(extent);
    picks_ = picks_ && taps[axis].count == 1;
    Axis described{in.strides()[axis], extent, std::move(taps[axis])};
    if (axis == order.back()) {
      along_ = std::move(described);
    } else {
      out_lines_ *= extent;
      outer_.push_back(std::move(described));
    }
  }
  out_line_size_ = along_.out_extent * inner_;
}

size_t Resizer::scratch_bytes() const {
  return picks_ ? 0 : WorkerCount() * Aligned(in_line_size_ * sizeof(float));
}

/// Calls `visit(offset, weight)` for each input line of which an output line has a share.
template <class Visit>
void Resizer::ForEachInputLine(int64_t out_line, const Visit& visit) const {
  int64_t combinations = 1;
  for (const Axis& axis : outer_) combinations *= axis.taps.count;
  for (int64_t combination = 0; combination < combinations; ++combination) {
    int64_t offset = 0;
    float weight = 1;
    int64_t place = out_line;
    int64_t choice = combination;
    for (auto axis = outer_.rbegin(); axis != outer_.rend(); ++axis) {
      const int64_t entry = place % axis->out_extent * axis->taps.count + choice % axis->taps.count;
      offset += axis->taps.inputs[entry] * axis->in_stride;
      weight *= axis->taps.weights[entry];
      place /= axis->out_extent;
      choice /= axis->taps.count;
    }
    if (weight != 0) visit(offset, weight);
  }
}

template <class T>
void Resizer::Pick(const T* in, T* out) const {
  ParallelFor(out_lines_, GrainFor(out_line_size_), [&](int64_t begin, int64_t end, int) {
    int64_t previous = -1;
    for (int64_t line = begin; line < end; ++line) {
      T* to = out + line * out_line_size_;
      ForEachInputLine(line, [&](int64_t offset, float) {
        const T* from = in + offset;
        if (std::exchange(previous, offset) == offset) {
          std::copy_n(to - out_line_size_, out_line_size_, to);
        } else if (inner_ == 1) {
          for (const int64_t input : along_.taps.inputs) *to++ = from[input];
        } else {
          for (const int64_t input : along_.taps.inputs) {
            to = std::copy_n(from + input * inner_, inner_, to);
          }
        }
      });
    }
  });
}

template <class T>
void Resizer::Blend(const T* in, T* out, std::byte* scratch) const {
  const int64_t size = in_line_size_;
  ParallelFor(out_lines_, GrainFor(out_line_size_), [&](int64_t begin, int64_t end, int worker) {
    auto* sums = reinterpret_cast<float*>(scratch + worker * Aligned(size * sizeof(float)));
    for (int64_t line = begin; line < end; ++line) {
      std::fill_n(sums, size, 0.0F);
      ForEachInputLine(line, [&](int64_t offset, float weight) {
        const T* __restrict from = in + offset;
        for (int64_t i = 0; i < size; ++i) sums[i] += static_cast<float>(from[i]) * weight;
      });
      BlendAlong(along_.taps, inner_, sums, out + line * out_line_size_);
    }
  });
}

void Resizer::Run(const Tensor& in, const Tensor& out, std::byte* scratch) const {
  if (out.size() == 0) return;
  if (picks_) {
    const auto pick = [&](auto word) {
      using Word = decltype(word);
      Pick(static_cast<const Word*>(in.raw()), static_cast<Word*>(out.raw()));
    };
    switch (SizeOf(in.dtype())) {
      case 1:
        return pick(uint8_t{});
      case 2:
        return pick(uint16_t{});
      case 4:
        return pick(uint32_t{});
      default:
        return pick(uint64_t{});
    }
  }
  switch (in.dtype()) {
    case DType::kUint8:
      return Blend(in.data<uint8_t>(), out.data<uint8_t>(), scratch);
    case DType::kInt8:
      return Blend(in.data<int8_t>(), out.data<int8_t>(), scratch);
    default:
      return Blend(in.data<float>(), out.data<float>(), scratch);
  }
}

}  // namespace requant::kernel
