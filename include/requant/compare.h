#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "requant/data.h"
#include "requant/model.h"

namespace requant {

/// Called after each batch with the number done so far. It may throw to stop the work.
using ProgressCallback = std::function<void(int64_t done, std::optional<int64_t> total)>;

struct CompareOptions {
  int threads = 0;  ///< As in SessionOptions.
  ProgressCallback on_progress;
};

/// How far one output of a model is from the reference's.
struct OutputError {
  std::string name;
  /// 10 log10 of the reference's energy over the error's. Infinite where the two are equal.
  double sqnr_db = 0;
  double max_abs_error = 0;
  /// For an output with one score a class: the share of samples with the same best class.
  std::optional<double> agreement;
};

struct Comparison {
  int64_t samples = 0;
  std::vector<OutputError> outputs;
  /// With labels: the share of samples that the first output of class scores gets right.
  std::optional<double> reference_accuracy;
  std::optional<double> accuracy;
};

/// Runs both models on `data`, and measures `model` against `reference`.
Comparison Compare(const Model& reference, const Model& model, DataSource& data,
                   const CompareOptions& options = {});

}  // namespace requant
