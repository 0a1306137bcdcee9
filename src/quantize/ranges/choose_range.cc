#include "quantize/ranges/choose_range.h"

#include <numeric>

namespace requant {
namespace {

constexpr int64_t kSteps = UINT8_MAX;
constexpr double kPercentileTail = 1e-5;
/// How many ends are tried between an extreme and zero.
constexpr int64_t kCandidates = 128;

/// The bins [first, end), which always reach zero.
struct Span {
  int64_t first;
  int64_t end;

  int64_t size() const { return end - first; }
};

Span WholeSpan(const Histogram& histogram) {
  Span span{-Histogram::kBins, Histogram::kBins};
  while (span.first < 0 && histogram.count(span.first) == 0) ++span.first;
  while (span.end > 0 && histogram.count(span.end - 1) == 0) --span.end;
  return span;
}

/// The squared error, in bin widths, of rounding inside `span` and of clipping outside it.
double SquaredError(const Histogram& histogram, Span whole, Span span) {
  const double step = static_cast<double>(span.size()) / kSteps;
  double error = 0;
  for (int64_t bin = whole.first; bin < whole.end; ++bin) {
    const double beyond = static_cast<double>(std::max(span.first - bin, bin + 1 - span.end)) - 0.5;
    error += static_cast<double>(histogram.count(bin)) *
             (beyond > 0 ? beyond * beyond : step * step / 12);
  }
  return error;
}

template <class ErrorOf>
Span LeastErrorSpan(Span whole, const ErrorOf& error_of) {
  Span best = whole;
  double least = error_of(whole);
  // The two ends hardly affect each other, so it is enough to move one after the other.
  for (int64_t Span::*side : {&Span::end, &Span::first}) {
    Span span = best;
    for (int64_t part = kCandidates - 1; part > 0 && whole.*side != 0; --part) {
      span.*side = whole.*side * part / kCandidates;
      const double error = error_of(span);
      if (error < least) {
        least = error;
        best = span;
      }
    }
  }
  return best;
}

/// Of the values clipped to `span` from those inside it, once each code's are spread evenly.
double Divergence(const Histogram& histogram, Span whole, Span span) {
  std::vector<double> clipped(span.size());
  for (int64_t bin = whole.first; bin < whole.end; ++bin) {
    clipped[std::clamp(bin, span.first, span.end - 1) - span.first] +=
        static_cast<double>(histogram.count(bin));
  }
  const double total = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  double inside = 0;
  double sum = 0;
  for (int64_t code = 0; code < kSteps; ++code) {
    const int64_t first = code * span.size() / kSteps;
    const int64_t end = (code + 1) * span.size() / kSteps;
    double mass = 0;
    double used_bins = 0;
    for (int64_t i = first; i < end; ++i) {
      mass += static_cast<double>(histogram.count(span.first + i));
      used_bins += clipped[i] > 0 ? 1 : 0;
    }
    inside += mass;
    constexpr double kLeastMass = 1e-4;  // Clipped values may land on a code that had none.
    for (int64_t i = first; i < end; ++i) {
      if (clipped[i] > 0) {
        sum += clipped[i] * std::log(clipped[i] * used_bins / std::max(mass, kLeastMass));
      }
    }
  }
  return inside > 0 ? sum / total + std::log(inside / total) : HUGE_VAL;
}

Span LeastDivergenceSpan(const Histogram& histogram, Span whole) {
  const int64_t reach = std::max(-whole.first, whole.end);
  const double unclipped_error = SquaredError(histogram, whole, whole);
  Span best = whole;
  double least = HUGE_VAL;
  for (int64_t part = kCandidates; part > 0; --part) {
    const int64_t threshold = reach * part / kCandidates;
    const Span span{std::max(whole.first, -threshold), std::min(whole.end, threshold)};
    // Divergence ignores how far a value is clipped, and so would cut deep into a spiky tensor.
    if (span.size() < kSteps || SquaredError(histogram, whole, span) > unclipped_error) continue;
    const double divergence = Divergence(histogram, whole, span);
    if (divergence < least) {
      least = divergence;
      best = span;
    }
  }
  return best;
}

Span PercentileSpan(const Histogram& histogram, Span span) {
  const auto tail =
      static_cast<int64_t>(kPercentileTail * static_cast<double>(histogram.finite_count()));
  for (int64_t cut = 0; span.first < -1 && (cut += histogram.count(span.first)) <= tail;) {
    ++span.first;
  }
  for (int64_t cut = 0; span.end > 1 && (cut += histogram.count(span.end - 1)) <= tail;) --span.end;
  return span;
}

Range RangeOf(const Histogram& histogram, Span span) {
  const Range extremes = histogram.extremes();
  const auto edge = [&](int64_t bin) {
    return static_cast<float>(std::clamp<double>(static_cast<double>(bin) * histogram.bin_width(),
                                                 extremes.min, extremes.max));
  };
  return {edge(span.first), edge(span.end)};
}

}  // namespace

Range RangeAheadOf(const kernel::Function& function, const Histogram& histogram) {
  const Span whole = WholeSpan(histogram);
  if (whole.size() == 0) return histogram.extremes();
  std::vector<float> at_edges(whole.size() + 1);
  for (int64_t i = 0; i <= whole.size(); ++i)
    at_edges[i] = static_cast<float>(static_cast<double>(whole.first + i) * histogram.bin_width());
  function.Apply(at_edges.data(), whole.size() + 1, at_edges.data());
  const auto at = [&](int64_t edge) { return double{at_edges[edge - whole.first]}; };
  const auto error_of = [&](Span span) {
    const double step = static_cast<double>(span.size()) / kSteps;
    double error = 0;
    for (int64_t bin = whole.first; bin < whole.end; ++bin) {
      const int64_t nearest = std::clamp(bin, span.first, span.end);
      const double off = bin >= span.first && bin < span.end
                             ? (at(bin + 1) - at(bin)) * step / std::sqrt(12.0)
                             : (at(bin) + at(bin + 1)) / 2 - at(nearest);
      error += static_cast<double>(histogram.count(bin)) * off * off;
    }
    return error;
  };
  // A pole leaves nothing to compare.
  if (!std::isfinite(error_of(whole))) return ChooseRange(histogram, CalibrationMethod::kMse);
  return RangeOf(histogram, LeastErrorSpan(whole, error_of));
}

Range WithHeadroom(const Histogram& histogram, Range range, int64_t samples, int64_t copies) {
  constexpr int64_t kEdgeShare = 64;
  constexpr int64_t kCrowd = 8;
  const float factor = 1 + 1 / std::sqrt(static_cast<float>(std::max<int64_t>(samples, 8)));
  const auto is_bound = [&](int64_t last, int64_t step) {
    int64_t count = 0;
    for (int64_t i = 0; i <= std::abs(last) / kEdgeShare; ++i)
      count += histogram.count(last - i * step);
    return count >= kCrowd * copies;
  };
  const Span whole = WholeSpan(histogram);
  if (whole.first < 0 && !is_bound(whole.first, -1)) range.min *= factor;
  if (whole.end > 0 && !is_bound(whole.end - 1, 1)) range.max *= factor;
  return range;
}

double MeanSquaredError(const Histogram& histogram, Range range) {
  if (histogram.finite_count() == 0) return 0;
  const double width = histogram.bin_width();
  const Span span{static_cast<int64_t>(std::floor(std::min(range.min, 0.0F) / width)),
                  static_cast<int64_t>(std::ceil(std::max(range.max, 0.0F) / width))};
  return SquaredError(histogram, WholeSpan(histogram), span) * width * width /
         static_cast<double>(histogram.finite_count());
}

Range ChooseRange(const Histogram& histogram, CalibrationMethod method) {
  const Range extremes = histogram.extremes();
  const Span whole = WholeSpan(histogram);
  if (method == CalibrationMethod::kNaive || whole.size() == 0) return extremes;
  if (method == CalibrationMethod::kEntropy)
    return RangeOf(histogram, LeastDivergenceSpan(histogram, whole));
  if (method == CalibrationMethod::kPercentile)
    return RangeOf(histogram, PercentileSpan(histogram, whole));
  return RangeOf(histogram, LeastErrorSpan(whole, [&](Span span) {
                   return SquaredError(histogram, whole, span);
                 }));
}

}  // namespace requant
