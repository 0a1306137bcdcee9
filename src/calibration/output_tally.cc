#include "calibration/output_tally.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

namespace requant {
namespace {

// docs/checking.md states these.
constexpr double kLeastAgreement = 0.9;
constexpr double kLeastMeanCosine = 0.98;
constexpr double kLeastWorstCosine = 0.9;
constexpr double kLeastSqnrOfClasses = 10;
constexpr double kLeastSqnrOfValues = 15;

/// The node that makes an output, ahead of any that only change its shape or type.
const Node& Maker(const Graph& graph, Edge edge) {
  const Node& node = graph.producer(edge);
  const bool hands_on = Holds<FIsIdentity>(node) || node.Is("Reshape") || node.Is("Flatten") ||
                        node.Is("squeeze") || node.Is("Cast");
  return hands_on ? Maker(graph, node.inputs[0]) : node;
}

/// The length of a tensor's vectors, or 0 if it is not (samples, length) or (samples, tokens,
/// length).
int64_t VectorLength(const Shape& shape) {
  if (HasScoresBySample(shape)) return shape[1];
  return shape.rank() == 3 ? shape[2] : 0;
}

/// NaN counts as the largest.
void KeepLarger(double& largest, double value) {
  if (!(value <= largest) && !std::isnan(largest)) largest = value;
}

}  // namespace

double Decibels(double signal, double noise) {
  return noise == 0 ? HUGE_VAL : 10 * std::log10(signal / noise);
}

bool HasScoresBySample(const Shape& shape) {
  return shape.rank() >= 2 && shape[1] >= 2 && shape.size(2, shape.rank()) == 1;
}

std::vector<OutputKind> KindsOfOutputs(const Graph& graph, const std::vector<NamedTensor>& values) {
  const auto is_softmax = [&](const Output& output) {
    return HasFlag<FReadsLogits>(Maker(graph, output.edge));
  };
  const bool has_softmax = std::any_of(graph.outputs.begin(), graph.outputs.end(), is_softmax);
  const auto kind_of = [&](const Output& output, const Tensor& value) {
    if (value.dtype() != DType::kFloat32) return OutputKind::kValues;
    const Node& maker = Maker(graph, output.edge);
    const int64_t length = VectorLength(value.shape());
    const bool is_normalized = maker.Is("L2Normalization") || maker.Is("LayerNorm");
    const bool has_round_length = length % 64 == 0 && length <= 4096;
    if (!is_softmax(output) && length > 1 && (is_normalized || has_round_length)) {
      return OutputKind::kEmbedding;
    }
    // Beside a softmax, other numbers by sample are boxes, landmarks or their like.
    return HasScoresBySample(value.shape()) && is_softmax(output) == has_softmax
               ? OutputKind::kClasses
               : OutputKind::kValues;
  };
  std::vector<OutputKind> kinds;
  kinds.reserve(values.size());
  for (const Output& output : graph.outputs) {
    kinds.push_back(kind_of(output, values[kinds.size()].tensor));
  }
  return kinds;
}

std::vector<int64_t> BestClasses(const Tensor& scores) {
  const std::vector<double> values = scores.ToVector<double>();
  const int64_t classes = scores.shape()[1];
  std::vector<int64_t> best;
  for (auto row = values.begin(); row != values.end(); row += classes) {
    best.push_back(std::max_element(row, row + classes) - row);
  }
  return best;
}

bool ClearlyExceeds(double count, double allowed, double variance) {
  return count > allowed + 2 * std::sqrt(variance);
}

OutputTally::OutputTally(std::string name, OutputKind kind) {
  error_.name = std::move(name);
  error_.kind = kind;
}

void OutputTally::Add(const Tensor& expected, const Tensor& actual) {
  std::vector<double> wanted = expected.ToVector<double>();
  std::vector<double> found = actual.ToVector<double>();
  wanted.resize(std::max(wanted.size(), found.size()));
  found.resize(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    // Equal infinities, as in a mask, are no error and would swamp the signal.
    if (std::isinf(wanted[i]) && wanted[i] == found[i]) continue;
    const double error = std::abs(found[i] - wanted[i]);
    signal_ += wanted[i] * wanted[i];
    noise_ += error * error;
    KeepLarger(error_.max_abs_error, error);
  }

  const Shape& shape = expected.shape();
  if (shape != actual.shape()) return;
  if (error_.kind == OutputKind::kEmbedding && VectorLength(shape) > 0) {
    AddCosines(wanted, found, VectorLength(shape));
  } else if (error_.kind == OutputKind::kClasses && HasScoresBySample(shape)) {
    const std::vector<int64_t> a = BestClasses(expected);
    const std::vector<int64_t> b = BestClasses(actual);
    for (size_t row = 0; row < a.size(); ++row) likeness_ += a[row] == b[row] ? 1 : 0;
    rows_ += static_cast<double>(a.size());
  }
}

void OutputTally::AddCosines(const std::vector<double>& expected, const std::vector<double>& actual,
                             size_t width) {
  for (size_t start = 0; start < expected.size(); start += width) {
    double aa = 0;
    double ab = 0;
    double bb = 0;
    for (size_t i = start; i < start + width; ++i) {
      aa += expected[i] * expected[i];
      ab += expected[i] * actual[i];
      bb += actual[i] * actual[i];
    }
    if (aa == 0) continue;  // Padding has no direction.
    const double cosine = bb == 0 ? 0 : ab / std::sqrt(aa * bb);
    error_.worst_cosine = std::min(error_.worst_cosine.value_or(cosine), cosine);
    likeness_ += cosine;
    ++rows_;
  }
}

OutputTally::Sums OutputTally::sums() const {
  return {static_cast<double>(error_.kind),
          signal_,
          noise_,
          rows_,
          likeness_,
          error_.max_abs_error,
          error_.worst_cosine.value_or(HUGE_VAL)};
}

void OutputTally::Merge(const Sums& other) {
  const auto [kind, signal, noise, rows, likeness, largest, cosine] = other;
  error_.kind = static_cast<OutputKind>(static_cast<int>(kind));
  signal_ += signal;
  noise_ += noise;
  rows_ += rows;
  likeness_ += likeness;
  KeepLarger(error_.max_abs_error, largest);
  if (cosine != HUGE_VAL)
    error_.worst_cosine = std::min(error_.worst_cosine.value_or(cosine), cosine);
}

OutputError OutputTally::Result() const {
  OutputError error = error_;
  error.sqnr_db = Decibels(signal_, noise_);
  if (rows_ > 0) {
    (error.kind == OutputKind::kClasses ? error.agreement : error.mean_cosine) = likeness_ / rows_;
  }
  return error;
}

void OutputTally::Judge(std::vector<std::string>& damage) const {
  const OutputError error = Result();
  const double least_sqnr = error.agreement ? kLeastSqnrOfClasses : kLeastSqnrOfValues;
  const double allowed = rows_ * (1 - kLeastAgreement);
  std::string sign;
  if (!std::isfinite(noise_)) {
    sign = "has values that are not finite";
  } else if (error.mean_cosine && error.worst_cosine) {
    if (*error.mean_cosine < kLeastMeanCosine) {
      sign = Format("has a mean cosine of {:.3f} with float, below {}", *error.mean_cosine,
                    kLeastMeanCosine);
    } else if (*error.worst_cosine < kLeastWorstCosine) {
      sign = Format("has a worst cosine of {:.3f} with float, below {}", *error.worst_cosine,
                    kLeastWorstCosine);
    }
  } else if (error.agreement &&
             ClearlyExceeds(rows_ - likeness_, allowed, allowed * kLeastAgreement)) {
    sign = Format("has float's best class on {:.1f}% of the samples, below {:.0f}%",
                  100 * *error.agreement, 100 * kLeastAgreement);
  } else if (error.sqnr_db < least_sqnr) {
    sign = Format("has an SQNR of {:.1f} dB, below {:.0f} dB", error.sqnr_db, least_sqnr);
  }
  if (!sign.empty()) damage.push_back(Format("'{}' {}", error.name, sign));
}

std::string ToString(OutputKind kind) {
  if (kind == OutputKind::kClasses) return "classes";
  return kind == OutputKind::kEmbedding ? "embedding" : "values";
}

std::string ToString(const OutputError& error) {
  if (error.sqnr_db == HUGE_VAL) return "identical";
  std::string text =
      Format("SQNR {:.1f} dB, largest error {:.3g}", error.sqnr_db, error.max_abs_error);
  if (error.agreement) text += Format(", same best class {:.2f}%", 100 * *error.agreement);
  if (error.mean_cosine && error.worst_cosine) {
    text += Format(", mean cosine {:.4f}, worst {:.4f}", *error.mean_cosine, *error.worst_cosine);
  }
  return text;
}

}  // namespace requant
