#pragma once

// Finds the roundings that do the damage, and the cheapest ways round them.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "quantize/job.h"
#include "quantize/repair/sensitivity.h"

namespace requant {

/// Edits drafts of a recipe. The job must have samples.
class Remedies {
 public:
  Remedies(const Job& job, const Recipe& draft);

  /// With the remedies that are worth their time. Measuring may take `work` float multiply-adds.
  Recipe WithCheapOnes(double work);

  /// Drafts with ever more remedies, those that gain the most for their time first. The first has
  /// none, and even the last leaves a layer in int8.
  std::vector<Recipe> Ladder();

 private:
  struct Rounding {
    Edge tensor;
    bool by_rows;
  };
  /// By the tensors' names.
  using Roundings = std::map<std::string, Rounding>;

  struct Prediction {
    double noise = 0;
    double time = 0;
    int int8_layers = 0;
  };

  Roundings RoundingsOf(const Recipe& settled) const;
  /// Made when it is first needed, since that equalizes and runs the model.
  Sensitivity& Probe();
  void Measure(const Roundings& roundings);
  /// Clips the noisiest of the tensors that were measured, where that lowers the error.
  Recipe WithClippedRanges(Recipe draft);
  /// Gives the tensor's readers their next finer scheme.
  Recipe WithMorePrecision(Edge tensor, Recipe draft) const;
  Prediction Predict(const Recipe& draft) const;
  /// The noisiest tensors, by what more precision gains for its time.
  std::vector<Edge> Rank(const Recipe& draft, size_t most) const;

  const Job& job_;
  const Recipe draft_;
  const Recipe settled_;
  const Schemes schemes_;
  std::optional<Sensitivity> sensitivity_;
};

}  // namespace requant
