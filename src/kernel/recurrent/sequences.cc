#include "kernel/recurrent/sequences.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/dtype.h"
#include "kernel/elementwise/integer_functions.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

float Product(float a, float b) { return a * b; }
double Product(double a, double b) { return a * b; }
Integer Product(Integer a, Integer b) { return WrappingProduct(a, b); }

/// A strict order, as sorting needs, in spite of NaN.
template <class Real>
bool IsLess(Real a, Real b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}
bool IsLess(Integer a, Integer b) { return a < b; }

template <class Work>
void AccumulateIn(const Lines& lines, const Accumulation& how, const Tensor& in,
                  const Tensor& out) {
  constexpr int64_t kChunk = 64;
  std::array<Work, kChunk> totals;
  std::array<Work, kChunk> row;
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (int64_t start = 0; start < lines.inner; start += kChunk) {
      const int64_t count = std::min(kChunk, lines.inner - start);
      std::fill_n(totals.begin(), count, how.multiplies ? 1 : 0);
      for (int64_t step = 0; step < lines.length; ++step) {
        const int64_t place = how.reverse ? lines.length - 1 - step : step;
        const int64_t offset = (outer * lines.length + place) * lines.inner + start;
        Load(in, offset, 1, count, row.data());
        if (how.exclusive) Store(totals.data(), count, out, offset);
        for (int64_t i = 0; i < count; ++i) {
          totals[i] = how.multiplies ? Product(totals[i], row[i]) : totals[i] + row[i];
        }
        if (!how.exclusive) Store(totals.data(), count, out, offset);
      }
    }
  }
}

template <class Work>
void FindOrderIn(const Lines& lines, int64_t count, bool ascending, const Tensor& in,
                 int64_t* places) {
  const auto order_lines = [&](int64_t begin, int64_t end, int) {
    std::vector<Work> keys(lines.length);
    std::vector<int64_t> order(lines.length);
    const auto comes_first = [&](int64_t a, int64_t b) {
      if (IsLess(keys[a], keys[b])) return ascending;
      return IsLess(keys[b], keys[a]) ? !ascending : a < b;
    };
    for (int64_t line = begin; line < end; ++line) {
      const int64_t across = line % lines.inner;
      Load(in, (line - across) * lines.length + across, lines.inner, lines.length, keys.data());
      std::iota(order.begin(), order.end(), 0);
      std::nth_element(order.begin(), order.begin() + count, order.end(), comes_first);
      std::sort(order.begin(), order.begin() + count, comes_first);
      int64_t* first = places + (line - across) * count + across;
      for (int64_t i = 0; i < count; ++i) first[i * lines.inner] = order[i];
    }
  };
  ParallelFor(lines.outer * lines.inner, GrainFor(16 * lines.length), order_lines);
}

}  // namespace

void Accumulate(const Lines& lines, const Accumulation& how, const Tensor& in, const Tensor& out) {
  if (out.size() == 0) return;
  if (out.dtype() == DType::kFloat64) return AccumulateIn<double>(lines, how, in, out);
  (IsFloating(out.dtype()) ? AccumulateIn<float> : AccumulateIn<Integer>)(lines, how, in, out);
}

void FindOrder(const Lines& lines, int64_t count, bool ascending, const Tensor& in,
               int64_t* places) {
  if (in.size() == 0) return;
  if (in.dtype() == DType::kFloat64)
    return FindOrderIn<double>(lines, count, ascending, in, places);
  (IsFloating(in.dtype()) ? FindOrderIn<float> : FindOrderIn<Integer>)(lines, count, ascending, in,
                                                                       places);
}

}  // namespace requant::kernel
