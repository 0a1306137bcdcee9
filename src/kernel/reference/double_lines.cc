#include "kernel/reference/double_lines.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace requant::kernel::doubles {
namespace {

using Line = std::vector<double>;

/// Calls `update(line)` on a copy of each line, and stores that. So `out` may be `in`.
template <class Update>
void UpdateLines(const Lines& lines, const double* in, double* out, const Update& update) {
  Line line(lines.length);
  for (int64_t index = 0; lines.length > 0 && index < lines.outer * lines.inner; ++index) {
    const int64_t first = index / lines.inner * lines.length * lines.inner + index % lines.inner;
    for (int64_t i = 0; i < lines.length; ++i) line[i] = in[first + i * lines.inner];
    update(line);
    for (int64_t i = 0; i < lines.length; ++i) out[first + i * lines.inner] = line[i];
  }
}

double SumOfSquares(Line::const_iterator first, Line::const_iterator last) {
  return std::inner_product(first, last, first, 0.0);
}

void TakeLogSoftmax(Line& line, double temperature) {
  const double most = *std::max_element(line.begin(), line.end());
  double sum = 0;
  for (double& x : line) {
    x = (x - most) / temperature;
    sum += std::exp(x);
  }
  for (double& x : line) x -= std::log(sum);
}

}  // namespace

void Softmax(const Lines& lines, double temperature, const double* in, double* out) {
  UpdateLines(lines, in, out, [&](Line& line) {
    TakeLogSoftmax(line, temperature);
    for (double& x : line) x = std::exp(x);
  });
}

void LogSoftmax(const Lines& lines, double temperature, const double* in, double* out) {
  UpdateLines(lines, in, out, [&](Line& line) { TakeLogSoftmax(line, temperature); });
}

void NormalizeL2(const Lines& lines, double epsilon, const double* in, double* out) {
  UpdateLines(lines, in, out, [&](Line& line) {
    const double norm = std::sqrt(SumOfSquares(line.begin(), line.end()) + epsilon);
    for (double& x : line) x /= norm;
  });
}

void Standardize(const Lines& lines, double epsilon, const double* in, double* out) {
  const auto count = static_cast<double>(lines.length);
  UpdateLines(lines, in, out, [&](Line& line) {
    const double mean = std::accumulate(line.begin(), line.end(), 0.0) / count;
    for (double& x : line) x -= mean;
    const double deviation = std::sqrt(SumOfSquares(line.begin(), line.end()) / count + epsilon);
    for (double& x : line) x /= deviation;
  });
}

void NormalizeLocally(const Lines& lines, const LocalResponse& response, const double* in,
                      double* out) {
  const double gain = response.alpha / static_cast<double>(response.size);
  const int64_t reach = response.size / 2;
  UpdateLines(lines, in, out, [&](Line& line) {
    const Line given = line;
    for (int64_t i = 0; i < lines.length; ++i) {
      const double energy = SumOfSquares(given.begin() + std::max<int64_t>(i - reach, 0),
                                         given.begin() + std::min(lines.length, i + reach + 1));
      line[i] *= std::pow(response.offset + gain * energy, -double{response.beta});
    }
  });
}

}  // namespace requant::kernel::doubles
