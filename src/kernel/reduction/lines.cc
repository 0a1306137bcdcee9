#include "kernel/reduction/lines.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernel/elementwise/math.h"
#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

/// One line of the input and of the output.
struct Line {
  const float* in;
  float* out;
  int64_t length;
  int64_t stride;

  float operator[](int64_t i) const { return in[i * stride]; }
  template <class Term>
  float Sum(const Term& term) const {
    // With partial sums, no addition waits for the one before it.
    constexpr int64_t kPartials = 16;
    std::array<double, kPartials> sums{};
    int64_t i = 0;
    for (; i + kPartials <= length; i += kPartials) {
      for (int64_t lane = 0; lane < kPartials; ++lane) sums[lane] += term((*this)[i + lane]);
    }
    double sum = i > 0 ? std::accumulate(sums.begin(), sums.end(), 0.0) : 0;
    for (; i < length; ++i) sum += term((*this)[i]);
    return static_cast<float>(sum);
  }
  float Max() const {
    float most = -INFINITY;
    for (int64_t i = 0; i < length; ++i) most = std::max(most, (*this)[i]);
    return most;
  }
  template <class Map>
  void Write(const Map& map) const {
    for (int64_t i = 0; i < length; ++i) out[i * stride] = map((*this)[i]);
  }
};

/// Calls `body(line, its number)`.
template <class Body>
void ForEachLine(const Lines& lines, const float* in, float* out, const Body& body) {
  ParallelFor(
      lines.outer * lines.inner, GrainFor(4 * lines.length), [&](int64_t begin, int64_t end, int) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t first =
              index / lines.inner * lines.length * lines.inner + index % lines.inner;
          body(Line{in + first, out == nullptr ? nullptr : out + first, lines.length, lines.inner},
               index);
        }
      });
}

void StandardizeLine(const Line line, float epsilon) {
  const auto length = static_cast<float>(line.length);
  const float mean = line.Sum([](float x) { return x; }) / length;
  const float variance = line.Sum([=](float x) { return (x - mean) * (x - mean); }) / length;
  const float deviation = std::sqrt(variance + epsilon);
  line.Write([=](float x) { return (x - mean) / deviation; });
}

}  // namespace

Lines Lines::Along(const Tensor& tensor, int axis) {
  if (tensor.size() == 0) return {0, 0, 1};
  const int64_t length = tensor.shape()[axis];
  const int64_t inner = tensor.strides()[axis];
  return {tensor.size() / length / inner, length, inner};
}

Lines Lines::Across(const Shape& shape, int first, int last) {
  return {shape.size(0, first), shape.size(first, last), shape.size(last, shape.rank())};
}

void LogSoftmax(const Lines& lines, float temperature, const float* in, float* out) {
  ForEachLine(lines, in, out, [&](const Line& line, int64_t) {
    const float most = line.Max();
    const auto shifted = [&](float x) { return (x - most) / temperature; };
    const float log_sum = Log(line.Sum([&](float x) { return Exp(shifted(x)); }));
    line.Write([&](float x) { return shifted(x) - log_sum; });
  });
}

void NormalizeL2(const Lines& lines, float epsilon, const float* in, float* out) {
  ForEachLine(lines, in, out, [&](const Line& line, int64_t) {
    const float norm = std::sqrt(line.Sum([](float x) { return x * x; }) + epsilon);
    line.Write([&](float x) { return x / norm; });
  });
}

void Standardize(const Lines& lines, float epsilon, const float* in, float* out) {
  ForEachLine(lines, in, out, [&](const Line& line, int64_t) {
    if (line.stride != 1) return StandardizeLine(line, epsilon);
    Vectorized([=] { StandardizeLine({line.in, line.out, line.length, 1}, epsilon); });
  });
}

void NormalizeLocally(const Lines& lines, const LocalResponse& response, const float* in,
                      float* out) {
  const float gain = response.alpha / static_cast<float>(response.size);
  ForEachLine(lines, in, out, [&](const Line& line, int64_t) {
    for (int64_t i = 0; i < line.length; ++i) {
      const int64_t end = std::min(line.length, i + response.size / 2 + 1);
      float energy = 0;
      for (int64_t j = std::max<int64_t>(i - response.size / 2, 0); j < end; ++j) {
        energy += line[j] * line[j];
      }
      line.out[i * line.stride] = response.offset + gain * energy;
    }
    for (int64_t i = 0; i < line.length; ++i) {
      float& result = line.out[i * line.stride];
      result = line[i] * Exp(-response.beta * Log(result));
    }
  });
}

}  // namespace requant::kernel
