#include "check/verdict/channel_fit.h"

#include <algorithm>
#include <cmath>

#include "check/compare/output_tally.h"
#include "operator/nn/weight_matrix.h"

namespace requant {

ChannelSample::ChannelSample(const Tensor& tensor, int64_t channel_count, int64_t run)
    : channels(channel_count), tensor_size(tensor.size()) {
  constexpr int64_t kValues = 1 << 15;
  constexpr int64_t kLeastPlaces = 16;
  // A prime step visits no place twice, and falls in with no row length.
  constexpr int64_t kStep = 2147483647;
  if (tensor_size == 0) return;
  const int64_t places = tensor_size / channels;
  const int64_t taken = std::min(places, std::max(kLeastPlaces, kValues / channels));
  const Tensor plain = tensor.As(Layout::kRowMajor);
  values.reserve(taken * channels);
  for (int64_t index = 0; index < taken; ++index) {
    const int64_t place = index * kStep % places;
    const float* first = plain.data<float>() + place / run * channels * run + place % run;
    for (int64_t channel = 0; channel < channels; ++channel) values.push_back(first[channel * run]);
  }
}

ChannelFit::Sums ChannelFit::Sums::AboutMean() const {
  if (count == 0) return *this;
  // What the rounding of these sums leaves of a constant is no variance.
  const double spread = xx - x * x / count;
  return {count, 0, 0, spread > 1e-12 * xx ? spread : 0, xy - x * y / count, yy - y * y / count};
}

void ChannelFit::Add(const ChannelSample& x, const ChannelSample& y) {
  if (x.tensor_size != y.tensor_size || x.channels != y.channels) return;
  sums_.resize(x.channels);
  for (size_t index = 0; index < x.values.size(); ++index) {
    const double a = x.values[index];
    const double b = y.values[index];
    if (!std::isfinite(a + b)) continue;
    Sums& sums = sums_[index % sums_.size()];
    sums = {sums.count + 1,  sums.x + a,      sums.y + b,
            sums.xx + a * a, sums.xy + a * b, sums.yy + b * b};
  }
}

std::vector<Line> ChannelFit::Lines(bool with_offset) const {
  std::vector<Line> lines;
  lines.reserve(sums_.size());
  for (const Sums& sums : sums_) {
    const Sums fitted = with_offset ? sums.AboutMean() : sums;
    const double gain = fitted.xx > 0 && fitted.xy > 0 ? fitted.xy / fitted.xx : 1;
    lines.push_back(
        {gain, with_offset && sums.count > 0 ? (sums.y - gain * sums.x) / sums.count : 0});
  }
  return lines;
}

std::optional<double> ChannelFit::Sqnr(bool with_offset) const {
  const double unknowns = with_offset ? 2 : 1;
  double signal = 0;
  double noise = 0;
  for (const Sums& sums : sums_) {
    if (sums.count <= unknowns) continue;
    const Sums fitted = with_offset ? sums.AboutMean() : sums;
    const double explained = fitted.xx > 0 && fitted.xy > 0 ? fitted.xy * fitted.xy / fitted.xx : 0;
    signal += sums.yy;
    // A line also fits some of the noise, the more the fewer values there are.
    noise += std::max(fitted.yy - explained, 0.0) * sums.count / (sums.count - unknowns);
  }
  return signal > 0 ? std::optional(Decibels(signal, noise)) : std::nullopt;
}

void RefineGains(const Tensor& float_weight, const Tensor& codes, const WeightInfo& info,
                 std::vector<Line>& lines) {
  constexpr int kRounds = 4;
  constexpr int64_t kMostRows = 256;
  // The variance of a rounded code over that of a gain from data: so weights that were rounded to
  // almost nothing leave their gain as it is.
  constexpr double kTrustInData = (1.0 / 12) / (0.05 * 0.05);
  const WeightMatrix matrix(float_weight.shape(), info);
  const std::vector<float> exact = matrix.ToRows(float_weight).ToVector<float>();
  const std::vector<float> rounded = matrix.ToRows(codes).ToVector<float>();
  const int64_t group_rows = matrix.rows() / matrix.groups();
  const int64_t inputs = matrix.group_inputs();
  const int64_t row_step = std::max<int64_t>(group_rows / kMostRows, 1);

  std::vector<double> row_values(matrix.cols());
  for (int round = 0; round < kRounds; ++round) {
    std::vector<double> predicted(lines.size(), kTrustInData);
    std::vector<double> found(lines.size(), kTrustInData);
    for (int64_t row = 0; row < matrix.rows(); row += row_step) {
      const int64_t first_input = row / group_rows * inputs;
      const float* row_codes = &rounded[row * matrix.cols()];
      double energy = 0;
      double product = 0;
      for (int64_t col = 0; col < matrix.cols(); ++col) {
        row_values[col] = exact[row * matrix.cols() + col] / lines[first_input + col % inputs].gain;
        energy += row_values[col] * row_values[col];
        product += row_values[col] * row_codes[col];
      }
      for (int64_t col = 0; energy > 0 && col < matrix.cols(); ++col) {
        const double code = row_values[col] * product / energy;
        predicted[first_input + col % inputs] += code * code;
        found[first_input + col % inputs] += code * row_codes[col];
      }
    }
    for (size_t input = 0; input < lines.size(); ++input) {
      const double factor = found[input] > 0 ? predicted[input] / found[input] : 1;
      lines[input] = {lines[input].gain * factor, lines[input].offset * factor};
    }
  }
}

}  // namespace requant
