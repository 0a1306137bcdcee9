#include "check/compare/output_tally.h"

#include <algorithm>

#include "requant/plugin/format.h"

namespace requant {
namespace {

/// NaN counts as the largest.
void KeepLarger(double& largest, double value) {
  if (!(value <= largest) && !std::isnan(largest)) largest = value;
}

void MergePieces(std::vector<ErrorSums>& pieces, const std::vector<ErrorSums>& more) {
  pieces.resize(std::max(pieces.size(), more.size()));
  for (size_t index = 0; index < more.size(); ++index) pieces[index].Merge(more[index]);
}

/// The last axis or axis 1: the one with the layer's channels, or else the shorter. Nothing if it
/// is long, or counts anchors or tokens: it is then no factor of those channels, or has one value
/// each.
std::optional<int> AxisOfChannels(const Shape& shape, int64_t layer_channels) {
  constexpr int64_t kMostChannels = 256;
  if (shape.rank() < 2) return std::nullopt;
  const int last = shape.rank() - 1;
  if (last == 2 && shape[last] == 1 && layer_channels != shape[1]) return std::nullopt;
  const auto fits = [&](int axis) {
    return shape[axis] > 1 && shape[axis] <= kMostChannels && layer_channels % shape[axis] == 0;
  };
  const int shorter = shape[last] < 2 || (shape[1] > 1 && shape[1] < shape[last]) ? 1 : last;
  const int axis = shape[last] == layer_channels ? last : shape[1] == layer_channels ? 1 : shorter;
  return fits(axis) ? std::optional(axis) : std::nullopt;
}

std::vector<double> ProbabilitiesOf(const double* scores, int64_t length, bool is_softmax) {
  std::vector<double> shares(scores, scores + length);
  if (is_softmax) return shares;
  const double most = *std::max_element(scores, scores + length);
  double sum = 0;
  for (double& share : shares) sum += share = std::exp(share - most);
  for (double& share : shares) share /= sum;
  return shares;
}

/// Kullback-Leibler's, in nats.
double DivergenceOf(const std::vector<double>& expected, const std::vector<double>& actual) {
  constexpr double kLeastShare = 1e-12;  // A rounded softmax has zeros.
  double sum = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i] > kLeastShare)
      sum += expected[i] * std::log(expected[i] / std::max(actual[i], kLeastShare));
  }
  return sum;
}

}  // namespace

double Decibels(double signal, double noise) {
  return noise == 0 ? HUGE_VAL : 10 * std::log10(signal / noise);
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

void ErrorSums::Add(double expected, double actual) {
  // Equal infinities, as in a mask, are no error and would swamp the signal. Nor is a NaN in both.
  if (std::isnan(expected) ? std::isnan(actual) : std::isinf(expected) && expected == actual)
    return;
  const double error = std::abs(actual - expected);
  ++count;
  nonzero += expected != 0 ? 1 : 0;
  signal += expected * expected;
  noise += error * error;
  KeepLarger(largest_error, error);
  large_errors += error > kLargeErrorOfProbability ? 1 : 0;
}

void ErrorSums::Merge(const ErrorSums& other) {
  count += other.count;
  nonzero += other.nonzero;
  signal += other.signal;
  noise += other.noise;
  KeepLarger(largest_error, other.largest_error);
  large_errors += other.large_errors;
  is_probability = is_probability || other.is_probability;
}

OutputTally::OutputTally(const OutputRole& output_role, const JoinedParts& joined)
    : role(output_role) {
  whole.is_probability = role.is_sigmoid;
  for (const bool is_sigmoid : joined.are_sigmoids)
    parts.emplace_back().is_probability = is_sigmoid;
}

void OutputTally::Add(const Tensor& expected, const Tensor& actual, const Tensor& numbers) {
  std::vector<double> wanted = expected.ToVector<double>();
  std::vector<double> found = actual.ToVector<double>();
  wanted.resize(std::max(wanted.size(), found.size()));
  found.resize(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) whole.Add(wanted[i], found[i]);

  const Shape& shape = expected.shape();
  if (shape != actual.shape()) return void(++other_shapes);
  if (wanted.empty() || shape.rank() == 0) return;
  if (role.kind != OutputKind::kValues) {
    const int64_t length = HasScoresBySample(shape) ? shape[1] : shape.back();
    const auto add =
        role.kind == OutputKind::kEmbedding ? &OutputTally::AddVector : &OutputTally::AddScores;
    for (size_t i = 0; i < wanted.size(); i += length) (this->*add)(&wanted[i], &found[i], length);
  } else if (numbers.has_data()) {
    const std::vector<int32_t> part_of = numbers.ToVector<int32_t>();
    for (size_t i = 0; i < wanted.size(); ++i) parts[part_of[i]].Add(wanted[i], found[i]);
  } else {
    AddChannels(shape, wanted.data(), found.data());
  }
}

void OutputTally::AddChannels(const Shape& shape, const double* expected, const double* actual) {
  const std::optional<int> axis = AxisOfChannels(shape, role.layer_channels);
  const int64_t count = axis ? shape[*axis] : 0;
  if (!axis || (!channels.empty() && static_cast<int64_t>(channels.size()) != count))
    channels_vary = true;
  if (channels_vary) return;
  channels.resize(count);
  const int64_t run = shape.size(*axis + 1, shape.rank());
  for (int64_t first = 0, size = shape.size(); first < size; first += run) {
    ErrorSums& channel = channels[first / run % count];
    channel.is_probability = role.is_probability;
    for (int64_t i = first; i < first + run; ++i) channel.Add(expected[i], actual[i]);
  }
}

void OutputTally::AddScores(const double* expected, const double* actual, int64_t length) {
  const int64_t best = std::max_element(expected, expected + length) - expected;
  agreeing += std::max_element(actual, actual + length) - actual == best ? 1 : 0;
  lowest_best = std::min(lowest_best, static_cast<double>(best));
  highest_best = std::max(highest_best, static_cast<double>(best));
  ++rows;
  if (role.kind != OutputKind::kTokens) return;
  divergence += DivergenceOf(ProbabilitiesOf(expected, length, role.is_softmax),
                             ProbabilitiesOf(actual, length, role.is_softmax));
}

void OutputTally::AddVector(const double* expected, const double* actual, int64_t length) {
  double aa = 0;
  double ab = 0;
  double bb = 0;
  for (int64_t i = 0; i < length; ++i) {
    aa += expected[i] * expected[i];
    ab += expected[i] * actual[i];
    bb += actual[i] * actual[i];
  }
  if (aa == 0 || !std::isfinite(aa)) return;  // It has no direction.
  const double cosine = bb == 0 ? 0 : ab / std::sqrt(aa * bb);
  worst_cosine = std::min(worst_cosine, cosine);
  strays += cosine < kStrayCosine ? 1 : 0;
  cosines += cosine;
  ++rows;
}

void OutputTally::Merge(const OutputTally& other) {
  whole.Merge(other.whole);
  MergePieces(parts, other.parts);
  channels_vary = channels_vary || other.channels_vary || channels.size() != other.channels.size();
  MergePieces(channels, other.channels);
  other_shapes += other.other_shapes;
  rows += other.rows;
  agreeing += other.agreeing;
  lowest_best = std::min(lowest_best, other.lowest_best);
  highest_best = std::max(highest_best, other.highest_best);
  divergence += other.divergence;
  cosines += other.cosines;
  worst_cosine = std::min(worst_cosine, other.worst_cosine);
  strays += other.strays;
}

OutputError OutputTally::Result(const std::string& name) const {
  OutputError error{name, whole.sqnr_db(), whole.largest_error, std::nullopt, role.kind};
  if (rows == 0) return error;
  if (role.kind == OutputKind::kEmbedding) {
    error.mean_cosine = cosines / rows;
    error.worst_cosine = worst_cosine;
  } else {
    error.agreement = agreeing / rows;
  }
  if (role.kind == OutputKind::kTokens) error.kl_divergence = std::max(divergence / rows, 0.0);
  return error;
}

std::string ToString(OutputKind kind) {
  if (kind == OutputKind::kClasses) return "classes";
  if (kind == OutputKind::kTokens) return "tokens";
  return kind == OutputKind::kEmbedding ? "embedding" : "values";
}

std::string ToString(const OutputError& error) {
  if (error.sqnr_db == HUGE_VAL) return "identical";
  std::string text =
      Format("SQNR {:.1f} dB, largest error {:.3g}", error.sqnr_db, error.max_abs_error);
  if (error.agreement) {
    text += Format(", same best {} {:.2f}%", error.kind == OutputKind::kTokens ? "token" : "class",
                   100 * *error.agreement);
  }
  if (error.kl_divergence) text += Format(", KL divergence {:.3g}", *error.kl_divergence);
  if (error.mean_cosine && error.worst_cosine) {
    text += Format(", mean cosine {:.4f}, worst {:.4f}", *error.mean_cosine, *error.worst_cosine);
  }
  return text;
}

}  // namespace requant
