#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "requant/calibration.h"
#include "requant/compare.h"
#include "requant/data.h"
#include "requant/model.h"
#include "requant/recipe.h"

namespace requant {

/// How the range of each activation is chosen.
enum class CalibrationMethod {
  kAuto,        ///< kMse with every technique. See docs/quantizing.md.
  kNaive,       ///< The extremes that were seen.
  kEntropy,     ///< The least Kullback-Leibler divergence.
  kPercentile,  ///< All but the outermost 0.001% at each end.
  kMse,         ///< The least squared error.
  kNone,        ///< No calibration: ranges are taken at run time.
};

enum class QuantizeMode {
  kSmart,  ///< Convolutions and matrix products, and what lies between them.
  kFull,   ///< Every operator that has a quantized form.
};

/// How close to float the result must come. Layers get more precision until it does.
struct Goal {
  /// For each output, on the check samples.
  std::optional<double> min_sqnr_db;
  /// What a model has lost against float, by any measure.
  std::function<double(const Model&)> drop;
  double max_drop = 0;
  /// No further model is tried after either of these.
  double max_seconds = 600;
  int max_trials = 100;
};

struct GoalOutcome {
  bool is_met = false;
  std::optional<double> sqnr_db = {};  ///< Of the worst output.
  std::optional<double> drop = {};
  int trials = 0;
};

/// As in "missed after 3 trials: SQNR 31.4 dB".
std::string ToString(const GoalOutcome& outcome);

/// What it took to mend a model that was damaged or far from float.
struct RepairOutcome {
  double sqnr_before_db = 0;  ///< Of the worst output.
  double slowdown = 1;        ///< The time of a run over that before, as estimated from the work.
  int float_layers = 0;       ///< How many it has left in float.
};

/// As in "from 8.6 dB, for an estimated 1.20 times the time of a run".
std::string ToString(const RepairOutcome& outcome);

struct QuantizeOptions {
  CalibrationMethod method = CalibrationMethod::kAuto;
  QuantizeMode mode = QuantizeMode::kSmart;
  std::vector<std::string> exclude;      ///< Names of nodes that stay in float.
  std::vector<std::string> exclude_ops;  ///< Operators that stay in float.
  int threads = 0;                       ///< As in SessionOptions.
  ProgressCallback on_progress;
  Target target = Target::kRequant;
  /// Statistics from before, in place of calibration data or in addition to it.
  std::optional<Calibration> statistics = {};
  /// These take the place of what the method would choose.
  Ranges ranges = {};
  std::optional<Goal> goal = {};
  OutputKinds kinds = {};  ///< For the check, as in CompareOptions.
  /// Techniques to add to the method's, or to take from them, such as "equalization".
  std::vector<std::string> enable = {};
  std::vector<std::string> disable = {};
  /// 8, or 4 for the dense layers and embeddings. Those that suffer most keep 8.
  int weight_bits = 8;
};

/// A node that runs in float.
struct FloatNode {
  std::string name;
  std::string op;
  std::string reason;
};

struct QuantizeResult {
  Model model;
  /// The error against float on `check_samples`, if there were any.
  std::optional<Comparison> check;
  std::vector<std::string> warnings;
  std::vector<FloatNode> left_in_float = {};
  /// Some of the data. kAuto keeps them from calibration, if it has at least eight batches.
  std::vector<Batch> check_samples = {};
  bool check_is_held_out = false;
  Ranges ranges = {};
  /// If the goal was missed, `model` is the best that was found.
  std::optional<GoalOutcome> goal = {};
  std::optional<RepairOutcome> repair = {};
};

/// Makes an int8 model with the same inputs and outputs. `calibration` may be null for kNone, and
/// with statistics or ranges.
QuantizeResult Quantize(const Model& model, DataSource* calibration,
                        const QuantizeOptions& options = {});

/// The recipe that Quantize carries out. With no data, statistics or ranges at all, it has no
/// ranges, and its schemes expect that a calibration table is set later.
Recipe ChooseRecipe(const Model& model, DataSource* calibration,
                    const QuantizeOptions& options = {});

/// Read the names that the command line and Python use, such as "entropy" and "smart".
CalibrationMethod ParseCalibrationMethod(const std::string& name);
QuantizeMode ParseQuantizeMode(const std::string& name);
Target ParseTarget(const std::string& name);

}  // namespace requant
