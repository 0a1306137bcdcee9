#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "kernel/elementwise/function.h"
#include "quantize/recipe/target.h"
#include "quantize/statistics/statistics.h"
#include "quantize/techniques.h"

namespace requant {

/// The range of each tensor by itself: the one that was given, or that the method chooses. Its
/// arguments must outlive it.
class TensorRanges {
 public:
  TensorRanges(const Graph& graph, const Statistics& statistics, const QuantizeOptions& options,
               const Techniques& techniques);

  /// Whether the statistics choose ranges.
  bool calibrates() const;
  /// Whether the tensors that have no given range will take theirs at run time.
  bool stay_unknown() const;
  /// See EffectiveSamples.
  int64_t effective_samples() const { return effective_samples_; }
  /// Whether the data is too narrow to show which values are rare.
  bool is_narrow() const;
  /// Only where it calibrates.
  Range Chosen(const std::string& tensor) const;
  std::optional<Range> Given(const std::string& tensor) const;
  /// The given one or else the chosen one, as it was before any clipping.
  std::optional<Range> Unclipped(const std::string& tensor) const;
  /// The given one, or else the extremes: 16 bits gain nothing from clipping.
  std::optional<Range> ForInt16(const std::string& tensor) const;
  bool MayClip(const std::string& tensor) const;

 private:
  Range Choose(const std::string& tensor) const;
  /// Makes a step of `first` a whole number of steps of `second`, both in int8, so that what goes
  /// from one to the other is rounded only once.
  void AlignSteps(const std::string& first, const std::string& second);

  const Statistics& statistics_;
  const QuantizeOptions& options_;
  const Techniques& techniques_;
  int64_t effective_samples_;
  /// Of the tensors that only a table reads.
  std::map<std::string, kernel::Function> functions_;
  /// The tensors whose ranges were fitted to each other.
  std::set<std::string> tied_;
  /// Repair asks for the same ones many times.
  mutable std::map<std::string, Range> chosen_;
};

}  // namespace requant
