#pragma once

// Finds the roundings that do the damage, and the cheapest ways round them.

#include <map>
#include <string>
#include <vector>

#include "quantize/build.h"
#include "quantize/repair/sensitivity.h"

namespace requant {

class Repairer {
 public:
  /// `samples` must not be empty, and must outlive it.
  Repairer(const Builder& builder, const std::vector<Batch>& samples, int threads);

  /// What is worth its time with no goal to meet. Measuring may take `work` float multiply-adds,
  /// which by default is some seconds.
  Repairs Cheap(double work = 3e11);

  /// Ever more of them, from `start` on, those that gain the most for their time first. Even the
  /// last leaves a layer in int8.
  std::vector<Repairs> Ladder(const Repairs& start);

 private:
  /// A tensor that is rounded, by name.
  struct Rounding {
    Edge tensor;
    bool by_rows;
  };
  using Roundings = std::map<std::string, Rounding>;

  struct Outcome {
    double noise = 0;
    double time = 0;
    int int8_layers = 0;
  };

  Roundings RoundingsOf(const Decisions& decisions) const;
  /// Made when it is first needed, since that rescales and runs the model.
  Sensitivity& Probe();
  void Measure(const Roundings& roundings);
  /// Of the tensors that were measured, the noisiest first.
  std::map<std::string, Range> NarrowRanges();
  /// Adds what lets the tensor's readers take it with more precision.
  Repairs Spare(Edge tensor, Repairs repairs) const;
  Outcome Predict(const Repairs& repairs) const;
  /// Of the noisiest tensors, by what sparing them gains for its time.
  std::vector<Edge> Rank(const Repairs& repairs, size_t most) const;

  const Builder& builder_;
  const Graph& graph_;
  const std::vector<Batch>& samples_;
  int threads_;
  Decisions first_;
  std::optional<Sensitivity> sensitivity_;
  std::map<std::string, double> noise_;
};

}  // namespace requant
