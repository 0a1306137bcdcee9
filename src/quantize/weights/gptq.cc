// With C the covariance of the inputs and e the weights' errors, the result's error has the
// variance e' C e. Factored as C = (I + A) D (I + A)', with A above the diagonal, that is the sum
// over k of D[k] * (e[k] + sum over i < k of e[i] * A[i][k])^2. Each weight is rounded to make its
// term least.

#include "quantize/weights/gptq.h"

#include "kernel/conv/integer_conv.h"

namespace requant {
namespace {

/// The lower triangle. The diagonal is raised by as much as the estimate may be off: otherwise
/// errors would be pushed, at a gain, into directions that the few samples happened not to take.
std::vector<double> DampedCovariance(const InputMoments::Block& block,
                                     const std::vector<double>& means, double count,
                                     const ChannelScaling& columns, double doubt) {
  const int64_t width = block.width;
  std::vector<double> covariance(width * width);
  double mean_variance = 0;
  for (int64_t i = 0; i < width; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      covariance[i * width + j] = (block.products[i * width + j] / count - means[i] * means[j]) *
                                  columns.gain(i) * columns.gain(j);
    }
    mean_variance += covariance[i * width + i] / static_cast<double>(width);
  }
  constexpr double kLeastDamping = 0.01;
  constexpr double kFloatSumError = 1e-4;
  for (int64_t i = 0; i < width; ++i) {
    double& variance = covariance[i * width + i];
    variance += variance * static_cast<double>(width) / (4 * count) + variance * doubt +
                kLeastDamping * mean_variance +
                kFloatSumError * std::pow(means[i] * columns.gain(i), 2);
  }
  return covariance;
}

}  // namespace

std::optional<Gptq> Gptq::For(const InputMoments::Block& block, int64_t count,
                              const ChannelScaling& columns, bool has_bias, double doubt) {
  const int64_t width = block.width;
  Gptq gptq;
  for (const double sum : block.sums) gptq.means_.push_back(sum / static_cast<double>(count));
  gptq.shares_.resize(width * width);
  std::vector<double> rest =
      DampedCovariance(block, gptq.means_, static_cast<double>(count), columns, doubt);
  for (int64_t i = 0; i < width; ++i) {
    gptq.means_[i] = (gptq.means_[i] - columns.centre(i)) * columns.gain(i);
  }
  for (int64_t i = 0; !has_bias && i < width; ++i) {
    for (int64_t j = 0; j <= i; ++j) rest[i * width + j] += gptq.means_[i] * gptq.means_[j];
  }
  gptq.variances_.resize(width);
  for (int64_t k = width - 1; k >= 0; --k) {
    const double* last = &rest[k * width];
    if (!std::isfinite(last[k]) || last[k] <= 0) return std::nullopt;
    gptq.variances_[k] = last[k];
    for (int64_t i = 0; i < k; ++i) {
      const double share = last[i] / last[k];
      gptq.shares_[i * width + k] = static_cast<float>(share);
      double* row = &rest[i * width];
      for (int64_t j = 0; j <= i; ++j) row[j] -= share * last[j];
    }
  }
  return gptq;
}

Gptq::Loss Gptq::Round(const float* weights, const Encoding& encoding, const WeightGrid& grid,
                       int8_t* codes) const {
  return RoundBy(weights, [&](int64_t i, float target) {
    const bool is_pinned =
        grid.pins_peak && std::abs(QuantizeValue(weights[i], encoding)) == grid.top;
    int32_t code =
        std::clamp(QuantizeValue(is_pinned ? weights[i] : target, encoding), -grid.top, grid.top);
    if (grid.pair_bounded && i % 2 == 1) {
      code =
          std::clamp(code + codes[i - 1], -kernel::kPairBound, kernel::kPairBound) - codes[i - 1];
    }
    codes[i] = static_cast<int8_t>(code);
    return DequantizeValue(code, encoding);
  });
}

void Gptq::HandOn(int64_t i, float error, float* targets) const {
  const auto width = static_cast<int64_t>(means_.size());
  const float* shares = &shares_[i * width];
  for (int64_t k = i + 1; k < width; ++k) targets[k] += error * shares[k];
}

}  // namespace requant
