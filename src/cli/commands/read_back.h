#pragma once

// Holds a file that was written against the model that it was written from.

#include <optional>
#include <string>
#include <vector>

#include "arguments/arguments.h"
#include "requant/compare.h"

namespace requant::cli {

/// Nothing, with a warning, if there is none on which the model gives numbers.
std::optional<Feed> RandomSample(const Model& model, const Arguments& args, const char* data_flag,
                                 std::vector<std::string>& warnings);

struct ReadBack {
  Comparison comparison;  ///< With the model in memory, on the data as it is.
  int64_t sizes = 0;      ///< At how many sizes the two were run.
};

/// Where a model that has just been quantized comes from, and how far it is from there.
struct FloatSource {
  Model model;
  std::optional<Comparison> check;
};

Model LoadWrittenFile(const Arguments& args);

/// Compares `written` with `model` on `data`. Then on the first batch cut or
/// repeated along its open extents, down to a batch of 1. Throws if the two differ by more than
/// rounding.
ReadBack CheckWrittenFile(const Model& model, const Model& written, DataSource& data,
                          const Arguments& args, const FloatSource* source = nullptr);

}  // namespace requant::cli
