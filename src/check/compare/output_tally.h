#pragma once

// The measures of one output. verdict.h judges them.

#include <cmath>
#include <string>
#include <vector>

#include "check/compare/output_roles.h"

namespace requant {

/// 10 log10 of the ratio of two energies. Infinite without noise.
double Decibels(double signal, double noise);

/// The index of the highest score of each sample.
std::vector<int64_t> BestClasses(const Tensor& scores);

/// Of a whole output, or of one of its parts or channels.
struct ErrorSums {
  /// A smaller one changes few decisions.
  static constexpr double kLargeErrorOfProbability = 0.1;

  void Add(double expected, double actual);
  void Merge(const ErrorSums& other);
  double sqnr_db() const { return Decibels(signal, noise); }

  template <class Visit>
  void ForEachField(Visit& visit) {
    visit(count, nonzero, signal, noise, largest_error, large_errors, is_probability);
  }

  double count = 0;
  double nonzero = 0;
  double signal = 0;
  double noise = 0;
  double largest_error = 0;
  double large_errors = 0;
  bool is_probability = false;
};

struct OutputTally {
  /// A vector with a lower cosine than this has gone astray.
  static constexpr double kStrayCosine = 0.9;

  OutputTally() = default;
  OutputTally(const OutputRole& output_role, const JoinedParts& joined);

  /// Where the sizes differ, the elements that one of the two lacks count as zeros. `numbers` has
  /// each element's part, or no data.
  void Add(const Tensor& expected, const Tensor& actual, const Tensor& numbers);
  void Merge(const OutputTally& other);
  OutputError Result(const std::string& name) const;

  /// For sums.h.
  template <class Visit>
  void ForEachField(Visit& visit) {
    auto kind = static_cast<int>(role.kind);
    visit(kind, role.is_presumed, other_shapes, channels_vary, rows, agreeing, lowest_best,
          highest_best, divergence, cosines, worst_cosine, strays);
    role.kind = static_cast<OutputKind>(kind);
    whole.ForEachField(visit);
    for (std::vector<ErrorSums>* pieces : {&parts, &channels}) {
      visit.Length(*pieces);
      for (ErrorSums& piece : *pieces) piece.ForEachField(visit);
    }
  }

  OutputRole role;
  ErrorSums whole;
  std::vector<ErrorSums> parts;
  std::vector<ErrorSums> channels;
  bool channels_vary = false;
  /// The batches in which the two models gave different shapes.
  double other_shapes = 0;

  /// Samples, tokens or vectors. The sums below are over those.
  double rows = 0;
  double agreeing = 0;
  /// Of the reference's best classes.
  double lowest_best = HUGE_VAL;
  double highest_best = 0;
  double divergence = 0;
  double cosines = 0;
  double worst_cosine = HUGE_VAL;
  double strays = 0;

 private:
  void AddChannels(const Shape& shape, const double* expected, const double* actual);
  void AddScores(const double* expected, const double* actual, int64_t length);
  void AddVector(const double* expected, const double* actual, int64_t length);
};

}  // namespace requant
