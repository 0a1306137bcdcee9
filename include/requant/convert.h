#pragma once

// What it takes to save a model in another format, and be sure of the result.

#include <optional>
#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/quantize.h"

namespace requant {

struct SaveOptions {
  /// What the file is tried on. By default that is a random sample.
  DataSource* data = nullptr;
  int threads = 0;  ///< As in SessionOptions.
};

struct SavedModel {
  std::vector<std::string> files;
  /// The file against the model in memory.
  std::optional<Comparison> check;
  /// At how many sizes of input the two were run.
  int64_t sizes = 0;
  /// If at none, as in "the shapes of the model's inputs are unknown".
  std::string why_not_run;
};

/// What Save does. It loads the file that it wrote, and runs it beside the model, at several sizes
/// where extents are open. If they differ by more than rounding it throws, and the file stays.
SavedModel SaveAndCheck(const Model& model, const std::string& path,
                        const SaveOptions& options = {});

/// The same for the result of Quantize(float_model, ..., options), on its samples. Afterwards the
/// check and the goal's outcome in `result` are those of the file.
SavedModel SaveQuantized(const Model& float_model, const QuantizeOptions& options,
                         QuantizeResult& result, const std::string& path);

/// Throws if it is plain already that the float model, once quantized for the target, cannot be
/// saved to this path. So long work need not come first.
void CheckCanSave(const Model& model, Target target, const std::string& path);

/// What the user should know of the file that Save writes to this path, though it is right.
std::vector<std::string> SaveWarnings(const Model& model, const std::string& path);

/// The model's inputs with extents in place of the open ones, for one small sample that suits it.
/// Nothing if the model says too little of its inputs.
std::optional<std::vector<TensorInfo>> SampleInputs(const Model& model);

/// Values that depend only on the seed. An open batch counts as 1, and an unknown type as float32.
Feed RandomFeed(const std::vector<TensorInfo>& inputs, unsigned seed = 1);

}  // namespace requant
