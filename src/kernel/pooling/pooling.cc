#include "kernel/pooling/pooling.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/memory.h"
#include "kernel/elementwise/bytes.h"
#include "kernel/elementwise/combine.h"
#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

/// The channels that are pooled together. A global pool has few pixels to share among threads.
constexpr int64_t kChannelBlock = 512;

struct Cell {
  Footprint footprint;
  int64_t divisor = 1;
};

Cell CellAt(const Pooling& pooling, const Pixel& pixel, int64_t channels) {
  const auto axes = pooling.window.axes();
  const std::array<int64_t, 3> positions{pixel.z, pixel.y, pixel.x};
  Cell cell;
  int64_t stride = channels;
  for (int index = 2; index >= 0; --index) {
    const WindowAxis& axis = *axes[index];
    const int64_t position = positions[index];
    const int64_t begin =
        pooling.adaptive ? position * axis.in / axis.out : axis.InputAt(position, 0);
    const int64_t taps =
        pooling.adaptive ? CeilDiv((position + 1) * axis.in, axis.out) - begin : axis.kernel;
    const auto taps_before = [&](int64_t place) {
      const int64_t distance = std::max<int64_t>(place - begin, 0);
      return std::min(axis.dilation == 1 ? distance : CeilDiv(distance, axis.dilation), taps);
    };
    const int64_t skipped = taps_before(0);
    const int64_t count = taps_before(axis.in) - skipped;
    if (count > 0) cell.footprint.offset += (begin + skipped * axis.dilation) * stride;
    cell.footprint.counts[index] = count;
    cell.footprint.strides[index] = stride * axis.dilation;
    const int64_t padded = taps_before(axis.in + pooling.pad_end[index]);
    cell.divisor *= std::max<int64_t>(pooling.count_padding ? padded : count, 1);
    stride *= axis.in;
  }
  cell.footprint.offset += pixel.image * stride;
  return cell;
}

/// Calls `pool(cell, output offset, channel count)` for each output pixel and block of channels.
template <class Pool>
void ForEachCell(const Pooling& pooling, int64_t channels, const Pool& pool) {
  const Window& window = pooling.window;
  if (window.out_pixels() == 0 || channels == 0) return;
  const int64_t blocks = CeilDiv(channels, kChannelBlock);
  const int64_t taps = std::max(window.taps(), window.in_pixels() / window.out_pixels());
  const int64_t grain = GrainFor(std::min(channels, kChannelBlock) * taps);
  ParallelFor(window.out_pixels() * blocks, grain, [&](int64_t begin, int64_t end, int) {
    int64_t index = begin / blocks;
    int64_t channel = begin % blocks * kChannelBlock;
    Pixel pixel = window.PixelAt(index);
    for (int64_t task = begin; task < end; ++task) {
      Cell cell = CellAt(pooling, pixel, channels);
      cell.footprint.offset += channel;
      pool(cell, index * channels + channel, std::min(kChannelBlock, channels - channel));
      channel += kChannelBlock;
      if (channel >= channels) {
        channel = 0;
        ++index;
        window.Advance(pixel);
      }
    }
  });
}

template <class Real, class Fold>
void FoldCell(const Real* in, const Footprint& footprint, int64_t count, float initial,
              Real* __restrict out, const Fold& fold) {
  std::fill_n(out, count, initial);
  footprint.ForEach([&](int64_t pixel) {
    for (int64_t i = 0; i < count; ++i) out[i] = fold(out[i], in[pixel + i]);
  });
}

template <class Real>
void PoolReals(const Pooling& pooling, const Tensor& in, const Tensor& out) {
  const Real* from = in.data<Real>();
  Real* to = out.data<Real>();
  ForEachCell(pooling, in.shape()[1], [&](const Cell& cell, int64_t offset, int64_t count) {
    Real* results = to + offset;
    if (pooling.kind == PoolKind::kMax) {
      FoldCell(from, cell.footprint, count, cell.footprint.size() > 0 ? -INFINITY : 0, results,
               [](Real a, Real b) { return std::max(a, b); });
    } else if (pooling.kind == PoolKind::kLp) {
      const double power = pooling.power;
      FoldCell(from, cell.footprint, count, 0, results, [&](Real sum, Real value) {
        return sum + static_cast<Real>(std::pow(value, power));
      });
      for (int64_t i = 0; i < count; ++i) {
        // An odd root of a negative sum is negative.
        results[i] =
            std::copysign(static_cast<Real>(std::pow(std::abs(results[i]), 1 / power)), results[i]);
      }
    } else {
      FoldCell(from, cell.footprint, count, 0, results, std::plus<>());
      const auto divisor = static_cast<Real>(pooling.kind == PoolKind::kAverage ? cell.divisor : 1);
      for (int64_t i = 0; i < count; ++i) results[i] /= divisor;
    }
  });
}

}  // namespace

void PoolFloats(const Pooling& pooling, const Tensor& in, const Tensor& out) {
  (in.dtype() == DType::kFloat64 ? PoolReals<double> : PoolReals<float>)(pooling, in, out);
}

void PoolCodes(const Pooling& pooling, const Tensor& in, const Encoding& in_encoding,
               const Tensor& out, const Encoding& out_encoding) {
  if (TryMaxPoolCodes(pooling, in, out)) return;
  const ByteKernels& kernels = Bytes();
  const double ratio = double{StepOf(in_encoding)} / out_encoding.scale;
  ForEachCell(pooling, in.shape()[1], [&](const Cell& cell, int64_t offset, int64_t count) {
    uint8_t* results = static_cast<uint8_t*>(out.raw()) + offset;
    if (cell.footprint.size() == 0) {
      std::memset(results, out_encoding.zero_point, count);
    } else if (pooling.kind == PoolKind::kMax) {
      kernels.max(in.raw(), in.dtype(), cell.footprint, count, results);
    } else {
      if (cell.footprint.size() > INT32_MAX / UINT8_MAX) {
        Fail("the sum over a window of {} pixels could overflow int32. Exclude this node",
             cell.footprint.size());
      }
      std::array<int32_t, kChannelBlock> sums;
      kernels.sum(in.raw(), in.dtype(), in_encoding.zero_point, cell.footprint, count, sums.data());
      const float factor = Factor(ratio / static_cast<double>(cell.divisor));
      CombineBlock({Formula::kScale,
                    1,
                    count,
                    {sums.data(), DType::kInt32, 0, 0, &factor},
                    {},
                    {results, out.dtype(), 0, out_encoding}});
    }
  });
}

}  // namespace requant::kernel
