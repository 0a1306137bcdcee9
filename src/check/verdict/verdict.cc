#include "check/verdict/verdict.h"

#include <algorithm>
#include <cmath>

#include "requant/plugin/format.h"

namespace requant {
namespace {

constexpr double kMostAccuracyDrop = 0.01;
constexpr double kLeastAgreement = 0.9;
constexpr double kLeastAgreementOfTokens = 0.5;
/// In nats: a tenth more perplexity.
constexpr double kMostDivergence = 0.1;
/// Whoever takes 4-bit weights accepts more: a fifth.
constexpr double kMostDivergenceOf4Bits = 0.2;
constexpr double kLeastMeanCosine = 0.98;
constexpr double kMostStrays = 0.05;
constexpr double kLeastSqnrOfValues = 15;
constexpr double kLeastSqnrOfClasses = 10;
/// Its low tail turns an error of 0.2 in a logit, which moves few decisions, into 14 dB.
constexpr double kLeastSqnrOfSigmoid = 10;
constexpr double kLeastSqnrOfPart = 10;
/// The error is half of the signal.
constexpr double kErasedSqnr = 3;
/// Above this, only near ties can come out the other way.
constexpr double kCloseSqnr = 20;

/// Whether `count` of `total` is more than the share `allowed`, beyond what chance explains: by as
/// much as two standard deviations, but with the binomial's own tail, which few samples need.
bool ClearlyExceeds(double count, double total, double allowed) {
  constexpr double kMostChance = 0.023;
  if (count <= total * allowed) return false;
  const auto least = static_cast<int64_t>(count);
  const auto all = static_cast<int64_t>(total);
  double log_term = count * std::log(allowed) + (total - count) * std::log1p(-allowed);
  for (int64_t k = 0; k < least; ++k)
    log_term += std::log(static_cast<double>(all - k) / static_cast<double>(k + 1));
  double chance = 0;
  double term = std::exp(log_term);
  for (int64_t k = least; k <= all; ++k) {
    chance += term;
    term *= static_cast<double>(all - k) / static_cast<double>(k + 1) * allowed / (1 - allowed);
  }
  return chance < kMostChance;
}

/// What one output shows, as the end of a sentence. At most one of the two is set.
struct Finding {
  std::string damage = {};
  std::string doubt = {};
};

Finding LowSqnr(double sqnr_db, double least) {
  return {Format("has an SQNR of {:.1f} dB, below {:.0f} dB", sqnr_db, least)};
}

Finding JudgeClasses(const OutputTally& output) {
  const double sqnr_db = output.whole.sqnr_db();
  const double agreement = output.agreeing / output.rows;
  if (output.role.is_presumed && sqnr_db >= kCloseSqnr) return {};
  if (ClearlyExceeds(output.rows - output.agreeing, output.rows, 1 - kLeastAgreement)) {
    return {Format("has float's best class on {:.1f}% of the samples, below {:.0f}%",
                   100 * agreement, 100 * kLeastAgreement)};
  }
  // One sample that changes its class takes most of a softmax's signal with it.
  if (sqnr_db < kErasedSqnr && (!output.role.is_softmax || output.rows >= kEnoughSamples))
    return LowSqnr(sqnr_db, kErasedSqnr);
  // Agreement on a class that always wins says nothing of the scores.
  if (sqnr_db < kLeastSqnrOfClasses && output.lowest_best == output.highest_best &&
      output.rows >= kEnoughSamples) {
    return LowSqnr(sqnr_db, kLeastSqnrOfClasses);
  }
  // If so many samples all agree, more than nine in ten will.
  constexpr double kEnoughToVouch = 32;
  if ((agreement < kLeastAgreement && sqnr_db < kCloseSqnr) ||
      (sqnr_db < kLeastSqnrOfClasses && output.rows < kEnoughToVouch)) {
    return {"", Format("has float's best class on {:.0f} of {:.0f} samples, and {:.1f} dB, which "
                       "may be chance or damage",
                       output.agreeing, output.rows, sqnr_db)};
  }
  return {};
}

Finding JudgeTokens(const OutputTally& output, int weight_bits) {
  const double most = weight_bits == 4 ? kMostDivergenceOf4Bits : kMostDivergence;
  const double divergence = output.divergence / output.rows;
  if (divergence > most) {
    return {Format("has a KL divergence of {:.3g} from float, above {}", divergence, most)};
  }
  if (ClearlyExceeds(output.rows - output.agreeing, output.rows, 1 - kLeastAgreementOfTokens)) {
    return {Format("has float's best token at {:.1f}% of the positions, below {:.0f}%",
                   100 * output.agreeing / output.rows, 100 * kLeastAgreementOfTokens)};
  }
  return {};
}

Finding JudgeEmbedding(const OutputTally& output) {
  const double mean = output.cosines / output.rows;
  if (mean < kLeastMeanCosine)
    return {Format("has a mean cosine of {:.3f} with float, below {}", mean, kLeastMeanCosine)};
  if (ClearlyExceeds(output.strays, output.rows, kMostStrays)) {
    return {Format("has a cosine below {} with float in {:.1f}% of its vectors, above {:.0f}%",
                   OutputTally::kStrayCosine, 100 * output.strays / output.rows,
                   100 * kMostStrays)};
  }
  return {};
}

/// A score that is near zero almost throughout has a poor SQNR from errors that change nothing, or
/// from a few places at which it wavers.
bool SeldomFires(const ErrorSums& sums) {
  return sums.is_probability &&
         sums.large_errors < std::min<double>(kEnoughSamples, sums.count / kEnoughSamples);
}

/// The worst of an output's parts or channels, each on its own scale.
Finding JudgePieces(const std::vector<ErrorSums>& pieces, const char* what, double least_sqnr) {
  std::optional<size_t> worst;
  for (size_t index = 0; index < pieces.size(); ++index) {
    const ErrorSums& piece = pieces[index];
    // One that is seldom active has no scale of its own.
    if (piece.count < kEnoughSamples || 2 * piece.nonzero < piece.count || SeldomFires(piece))
      continue;
    if (piece.sqnr_db() < (worst ? pieces[*worst].sqnr_db() : least_sqnr)) worst = index;
  }
  if (!worst) return {};
  return {Format("has an SQNR of {:.1f} dB in {} {} of {}, below {:.0f} dB",
                 pieces[*worst].sqnr_db(), what, *worst + 1, pieces.size(), least_sqnr)};
}

Finding JudgeValues(const OutputTally& output) {
  const ErrorSums& whole = output.whole;
  const double least_sqnr = whole.is_probability ? kLeastSqnrOfSigmoid : kLeastSqnrOfValues;
  if (whole.sqnr_db() < least_sqnr) {
    if (SeldomFires(whole))
      return {"", "is near zero on almost all samples. Give some on which it fires"};
    return LowSqnr(whole.sqnr_db(), least_sqnr);
  }
  if (!output.parts.empty()) return JudgePieces(output.parts, "part", kLeastSqnrOfPart);
  return output.channels_vary ? Finding() : JudgePieces(output.channels, "channel", kErasedSqnr);
}

Finding JudgeOutput(const OutputTally& output, int weight_bits) {
  if (output.rows == 0) return JudgeValues(output);
  if (output.role.kind == OutputKind::kEmbedding) return JudgeEmbedding(output);
  return output.role.kind == OutputKind::kTokens ? JudgeTokens(output, weight_bits)
                                                 : JudgeClasses(output);
}

/// Whether the labels show that the task is done as well as before. That outweighs other measures.
bool KeepsItsScore(const AccuracyTally& accuracy, const OutputTally& output) {
  constexpr double kLeastLabels = 200;
  // With wrong labels, any two models score alike.
  constexpr double kLeastLikeness = 0.75;
  return accuracy.total >= kLeastLabels && output.agreeing >= kLeastLikeness * output.rows &&
         accuracy.reference_right - accuracy.right <= kMostAccuracyDrop * accuracy.total;
}

void JudgeAccuracy(const AccuracyTally& accuracy, Comparison& comparison) {
  if (accuracy.total == 0) return;
  comparison.reference_accuracy = accuracy.reference_right / accuracy.total;
  comparison.accuracy = accuracy.right / accuracy.total;
  if (accuracy.reference_right - accuracy.right >
      kMostAccuracyDrop * accuracy.total + 2 * std::sqrt(accuracy.changed)) {
    comparison.damage.push_back(Format("accuracy falls by over a point, from {:.2f}% to {:.2f}%",
                                       100 * *comparison.reference_accuracy,
                                       100 * *comparison.accuracy));
  }
}

bool AreAlike(const Likeness& likeness) {
  // Even aligned digits, which share so much, count as more than this.
  constexpr double kLeastIndependent = 1.2;
  // Among few features, unequal means would pass for a shared scene.
  constexpr int64_t kLeastSize = 512;
  return likeness.size >= kLeastSize &&
         likeness.IndependentSamples().value_or(HUGE_VAL) < kLeastIndependent;
}

void NoteUnmeasured(Comparison& comparison, const std::string& name, const char* reason) {
  comparison.doubts.push_back(Format("'{}': this output was not measured, since {}", name, reason));
  if (comparison.verdict != Verdict::kDamaged) comparison.verdict = Verdict::kNotMeasured;
}

}  // namespace

void DoubtSamples(Comparison& comparison, std::string reason) {
  comparison.doubts.push_back(std::move(reason));
  if (comparison.verdict == Verdict::kSound) comparison.verdict = Verdict::kTooFewSamples;
}

Comparison JudgeTally(const Tally& tally) {
  Comparison comparison;
  comparison.samples = static_cast<int64_t>(tally.samples);
  JudgeAccuracy(tally.accuracy, comparison);
  if (comparison.samples < kEnoughSamples) {
    DoubtSamples(comparison,
                 Format("a check on {} sample{} finds only gross damage. Compare on {} "
                        "or more",
                        comparison.samples, comparison.samples == 1 ? "" : "s", kEnoughSamples));
  } else if (AreAlike(tally.likeness)) {
    DoubtSamples(comparison, kAlikeSamples);
  }
  for (size_t index = 0; index < tally.outputs.size(); ++index) {
    const OutputTally& output = tally.outputs[index];
    const std::string& name = tally.names[index];
    comparison.outputs.push_back(output.Result(name));
    Finding finding;
    if (!std::isfinite(output.whole.noise)) {
      finding.damage = "has values that are not finite";
    } else if (output.other_shapes > 0) {
      NoteUnmeasured(comparison, name, "the two models give it different lengths");
    } else if (output.whole.count == 0) {
      NoteUnmeasured(comparison, name, "it has no finite value on these samples");
    } else if (static_cast<int>(index) != tally.labelled ||
               !KeepsItsScore(tally.accuracy, output)) {
      finding = JudgeOutput(output, tally.weight_bits);
    }
    if (!finding.damage.empty())
      comparison.damage.push_back(Format("'{}' {}", name, finding.damage));
    if (!finding.doubt.empty()) DoubtSamples(comparison, Format("'{}' {}", name, finding.doubt));
  }
  for (size_t index = tally.outputs.size(); index < tally.names.size(); ++index) {
    NoteUnmeasured(comparison, tally.names[index],
                   "layers follow a selection, whose result the least error can change");
  }
  if (!comparison.damage.empty()) comparison.verdict = Verdict::kDamaged;
  return comparison;
}

std::string ToString(Verdict verdict) {
  if (verdict == Verdict::kDamaged) return "damaged";
  if (verdict == Verdict::kTooFewSamples) return "too few samples to tell";
  return verdict == Verdict::kNotMeasured ? "not all outputs were measured" : "no damage found";
}

}  // namespace requant
