#pragma once

// The measures of one output, and the limits beyond which it counts as damaged.

#include <array>
#include <string>
#include <vector>

#include "requant/compare.h"
#include "requant/plugin/graph.h"

namespace requant {

/// 10 log10 of the ratio of two energies. Infinite without noise.
double Decibels(double signal, double noise);

/// Whether a tensor is (samples, scores, 1, ...).
bool HasScoresBySample(const Shape& shape);

/// What each output of a graph is taken for, given its value in one run.
std::vector<OutputKind> KindsOfOutputs(const Graph& graph, const std::vector<NamedTensor>& values);

/// The index of the highest score of each sample.
std::vector<int64_t> BestClasses(const Tensor& scores);

/// Whether `count` is above `allowed` by more than chance explains: by two standard deviations.
bool ClearlyExceeds(double count, double allowed, double variance);

class OutputTally {
 public:
  OutputTally(std::string name, OutputKind kind);

  /// Where the sizes differ, the elements that one of the two lacks count as zeros.
  void Add(const Tensor& expected, const Tensor& actual);

  /// All but the name, as numbers that can travel to another process.
  using Sums = std::array<double, 7>;
  Sums sums() const;
  void Merge(const Sums& other);

  OutputError Result() const;
  /// Appends a sentence if the output is damaged.
  void Judge(std::vector<std::string>& damage) const;

 private:
  void AddCosines(const std::vector<double>& expected, const std::vector<double>& actual,
                  size_t width);

  OutputError error_;
  double signal_ = 0;
  double noise_ = 0;
  /// Samples, or vectors; and the sum of their agreement, or cosines.
  double rows_ = 0;
  double likeness_ = 0;
};

}  // namespace requant
