#pragma once

// Finds the roundings that do the damage, and the cheapest ways round them.

#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "quantize/job.h"
#include "quantize/repair/sensitivity.h"

namespace requant {

/// What the layers that read a tensor take at least, from the cheapest on. Its other readers go to
/// float, where that is exact on every CPU.
enum class Precision { kRows, kInt16, kFloat };

struct Remedy {
  Edge tensor;
  Precision precision;
  /// It is for the tensor's writer, which rounds by itself, as a recurrent layer or an embedding
  /// does.
  bool is_for_writer = false;
};

/// What a draft would come to. The noise is a share of the outputs' energy.
struct Prediction {
  double noise = 0;
  double time = 0;
  int integer_layers = 0;
  /// Quantized nodes whose float forms would depend on the CPU.
  int exact_products = 0;
};

/// Where a list of remedies ends.
struct LadderEnd {
  /// The predicted noise that is low enough. If it is negative, each layer gets its turn in the
  /// end.
  double noise = 0;
  double most_time = HUGE_VAL;
  /// Below this noise, only a remedy that gains much is taken.
  double tolerable_noise = 0;
};

/// Edits drafts of a recipe. The job must have samples.
class Remedies {
 public:
  /// Measuring and searching end early once `is_out_of_time`.
  Remedies(
      const Job& job, const Recipe& draft,
      std::function<bool()> is_out_of_time = [] { return false; });

  /// With the remedies that cost next to no time. Measuring may take `work` float multiply-adds,
  /// and is left out where that is too little.
  Recipe WithCheapOnes(double work);

  /// Measures what remedies up to this precision need, however long one batch takes.
  void MeasureFor(Precision most);
  /// Remedies for `draft`, those that gain the most for their time first. Even all of them leave a
  /// layer in integers.
  std::vector<Remedy> Ladder(const Recipe& draft, Precision most, const LadderEnd& end) const;

  Recipe With(const std::vector<Remedy>& remedies, Recipe draft) const;
  /// Only after a measurement.
  Prediction Predict(const Recipe& draft) const;

 private:
  struct Rounding {
    Edge tensor;
    Scheme scheme;  ///< The coarsest in which it is read.
  };
  /// By the tensors' names.
  using Roundings = std::map<std::string, Rounding>;
  /// Decides on a remedy, from the predictions before and after it. Nothing ends the search.
  using Judge = std::function<std::optional<bool>(const Prediction&, const Prediction&)>;

  Roundings RoundingsOf(const Recipe& settled) const;
  double NoiseOf(const std::string& name, const Rounding& rounding) const;
  /// Made when it is first needed, since that equalizes and runs the model.
  Sensitivity& Probe();
  void Measure(const Roundings& roundings);
  /// Clips the noisiest of the tensors that were measured, where that lowers the error.
  Recipe WithClippedRanges(Recipe draft);
  /// Returns whether a scheme has changed.
  bool Apply(const Remedy& remedy, Recipe& draft) const;
  std::vector<Remedy> Search(Recipe draft, Precision most, size_t most_tensors,
                             const Judge& judge) const;

  const Job& job_;
  const Recipe draft_;
  const Recipe settled_;
  const std::function<bool()> is_out_of_time_;
  std::optional<Sensitivity> sensitivity_;
  std::map<std::string, Work> work_;
  /// By node: what it adds besides the rounding of its data.
  std::map<std::string, double> own_noise_;
};

}  // namespace requant
