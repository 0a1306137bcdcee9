#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "requant/data.h"
#include "requant/model.h"

namespace requant {

/// Called after each batch with the number done so far. It may throw to stop the work.
using ProgressCallback = std::function<void(int64_t done, std::optional<int64_t> total)>;

/// What an output is taken for, which decides how it is judged. See docs/checking.md.
enum class OutputKind { kValues, kClasses, kEmbedding, kTokens };

/// "values", "classes", "embedding" or "tokens".
std::string ToString(OutputKind kind);
OutputKind ParseOutputKind(const std::string& name);

/// Kinds by the names of outputs. The empty name stands for all that are not named.
using OutputKinds = std::map<std::string, OutputKind>;

struct CompareOptions {
  int threads = 0;  ///< As in SessionOptions.
  ProgressCallback on_progress;
  bool measure_speed = false;  ///< Also times both models, on the first batch.
  OutputKinds kinds = {};      ///< These take the place of what the graph shows.
};

/// How far one output of a model is from the reference's.
struct OutputError {
  std::string name;
  /// 10 log10 of the reference's energy over the error's. Infinite where the two are equal.
  double sqnr_db = 0;
  double max_abs_error = 0;
  /// For classes or tokens: the share of samples or positions with the same best one.
  std::optional<double> agreement;
  OutputKind kind = OutputKind::kValues;
  /// For an embedding: the cosine between each vector and the reference's.
  std::optional<double> mean_cosine = {};
  std::optional<double> worst_cosine = {};
  /// For tokens: the mean Kullback-Leibler divergence from the reference, in nats.
  std::optional<double> kl_divergence = {};
};

/// The least time that a run of each model took.
struct Speed {
  double reference_milliseconds = 0;
  double milliseconds = 0;

  double speedup() const { return reference_milliseconds / milliseconds; }
  /// A gain of less than 5% may be noise, and does not count.
  bool is_faster() const { return speedup() >= 1.05; }
};

enum class Verdict {
  kSound,
  kDamaged,
  kTooFewSamples,  ///< No damage showed, but the samples are too few or too alike to tell.
  kNotMeasured,    ///< No damage showed, but an output could not be measured.
};

/// As in "no damage found" and "too few samples to tell".
std::string ToString(Verdict verdict);

struct Comparison {
  int64_t samples = 0;
  /// In place of outputs that follow NMS, top-k or their like, it has the tensors ahead of those.
  std::vector<OutputError> outputs;
  /// With labels: the share of samples that the first output of class scores gets right.
  std::optional<double> reference_accuracy;
  std::optional<double> accuracy;
  /// One sentence for each sign that the model is damaged.
  std::vector<std::string> damage = {};
  std::optional<Speed> speed = {};
  Verdict verdict = Verdict::kSound;
  /// One sentence for each thing that the comparison could not show.
  std::vector<std::string> doubts = {};
  /// Of a damaged model: the few int8 nodes that add the most error, the worst first.
  std::vector<std::string> nodes_at_fault = {};
};

/// Runs both models on `data`, and measures `model` against `reference`.
Comparison Compare(const Model& reference, const Model& model, DataSource& data,
                   const CompareOptions& options = {});

/// Times both models on one input, in turns: for a fifth of a second, and at least three runs each.
Speed CompareSpeed(const Model& reference, const Model& model, const Feed& feed, int threads = 0);

/// As in "SQNR 31.4 dB, largest error 0.12, same best class 98.00%".
std::string ToString(const OutputError& error);
/// As in "2.31 times as fast as float: 20.1 ms against 46.4 ms in requant's runtime".
std::string ToString(const Speed& speed);

}  // namespace requant
