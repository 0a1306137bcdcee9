#include <fmt/core.h>

#include <cmath>
#include <filesystem>

#include "commands/commands.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "output/progress.h"
#include "requant/checked_data.h"
#include "requant/convert.h"
#include "requant/error.h"
#include "requant/quantize.h"
#include "requant/report.h"

namespace requant::cli {
namespace {

/// In points of accuracy.
double DropOf(const Model& reference, const Model& model, const Arguments& args) {
  const std::string& path = args.check_path.empty() ? args.data_path : args.check_path;
  const Comparison check = Compare(reference, model, *OpenData(path, reference, args.data),
                                   {args.session.threads, nullptr});
  if (!check.accuracy || !check.reference_accuracy) {
    throw Error(
        "--max-drop needs --labels, and an output with a score for each class. Without them, use "
        "--min-sqnr");
  }
  // So that a drop of just the limit does not miss it by a rounding.
  return std::round(1e8 * (*check.reference_accuracy - *check.accuracy)) / 1e6;
}

QuantizeOptions OptionsOf(const Model& model, const Arguments& args) {
  QuantizeOptions options = args.quantize;
  options.threads = args.session.threads;
  options.kinds = args.kinds;
  options.statistics = LoadStatistics(args.statistics_paths);
  if (!args.ranges_path.empty()) options.ranges = LoadRanges(args.ranges_path);
  if (args.max_drop || args.goal.min_sqnr_db) options.goal = args.goal;
  if (args.max_drop) {
    options.goal->max_drop = *args.max_drop;
    options.goal->drop = [&](const Model& quantized) { return DropOf(model, quantized, args); };
  }
  return options;
}

QuantizeResult QuantizeWithProgress(const Model& model, QuantizeOptions options,
                                    const Arguments& args) {
  DataOptions unlabelled = args.data;
  if (!args.check_path.empty()) unlabelled.labels.clear();
  const auto data = args.data_path.empty() ? nullptr : OpenData(args.data_path, model, unlabelled);
  Progress progress("calibrating");
  options.on_progress = progress.callback();
  if (data == nullptr) return Quantize(model, nullptr, options);
  CheckedData checked(*data, {model});
  QuantizeResult result = Quantize(model, &checked, options);
  for (const std::string& warning : checked.warnings()) result.warnings.push_back(warning);
  return result;
}

Json GoalJson(const std::optional<GoalOutcome>& goal) {
  if (!goal) return {};
  return Json::object({{"is_met", goal->is_met},
                       {"sqnr_db", goal->sqnr_db},
                       {"drop", goal->drop},
                       {"trials", goal->trials}});
}

Json RepairJson(const std::optional<RepairOutcome>& repair) {
  if (!repair) return {};
  return Json::object({{"sqnr_before_db", repair->sqnr_before_db},
                       {"slowdown", repair->slowdown},
                       {"float_layers", repair->float_layers}});
}

Rows ErrorRows(const std::optional<Comparison>& check, bool is_held_out, const Arguments& args) {
  if (!check) return {{"error", "not measured, for lack of data. `requant compare` measures it"}};
  Rows rows = {{"error", "against float, on " +
                             Counted(check->samples,
                                     is_held_out ? "held-out sample" : "calibration sample")}};
  for (const std::string& line : OutputErrorLines(*check)) rows.push_back({"", line});
  for (const auto& row : VerdictRows(*check, args.words)) rows.push_back(row);
  return rows;
}

}  // namespace

Report QuantizeCommand(const Arguments& args) {
  if (args.data_path.empty() && args.statistics_paths.empty() && args.ranges_path.empty() &&
      args.quantize.method != CalibrationMethod::kNone) {
    throw UsageError("quantize needs typical inputs: give --calib DATA, or else --method none");
  }
  if (args.data_path.empty() && !args.report.empty()) {
    throw UsageError("--report needs samples: give --calib DATA");
  }
  CheckModelOutput(args.output, args.model);
  if (!args.saved_ranges_path.empty()) {
    RequireNoInput(args.saved_ranges_path, args);
    RequireNoOtherOutput(args.saved_ranges_path, args);
    CheckCalibrationPath(args.saved_ranges_path);
  }
  if (!args.report.empty()) CheckReportPath(args.report);

  const Model model = LoadModel(args.model, args.shapes);
  CheckCanSave(model, args.quantize.target, args.output);
  const QuantizeOptions options = OptionsOf(model, args);
  QuantizeResult result = QuantizeWithProgress(model, options, args);
  std::vector<std::string> warnings = SaveWarnings(result.model, args.output);
  warnings.insert(warnings.begin(), result.warnings.begin(), result.warnings.end());
  PrintWarnings(warnings);
  const ModelSummary summary = Inspect(result.model);
  const int64_t bytes_before = Inspect(model).parameter_bytes;
  const SavedModel saved = SaveQuantized(model, options, result, args.output);
  const std::vector<std::string>& files = saved.files;
  if (!args.saved_ranges_path.empty()) SaveRanges(result.ranges, args.saved_ranges_path);
  // The last file holds the parameters.
  const auto bytes_after = static_cast<int64_t>(std::filesystem::file_size(files.back()));
  const std::optional<Comparison> check =
      Review(model, result, args.report,
             {args.session.threads, nullptr, ReportTitle(args.output, args.model.path), {}});

  Rows rows = {{"wrote", Join(files)},
               {"layers", LayersText(summary)},
               {"size", fmt::format("{} of parameters before, {} after", ByteSize(bytes_before),
                                    ByteSize(bytes_after))}};
  for (const auto& row : ErrorRows(check, result.check_is_held_out, args)) rows.push_back(row);
  if (!saved.check) rows.push_back({"file", NotCheckedText(saved, "--calib")});
  if (result.repair) rows.push_back({"repair", ToString(*result.repair)});
  if (result.goal) rows.push_back({"goal", ToString(*result.goal)});
  if (!args.report.empty()) rows.push_back({"report", args.report});
  return {Table(rows, "<<"),
          Json::object({{"files", files},
                        {"int8_layers", summary.int8_layers},
                        {"int4_layers", summary.int4_layers},
                        {"float_layers", summary.float_layers},
                        {"bytes_before", bytes_before},
                        {"bytes_after", bytes_after},
                        {"sizes_read_back", saved.sizes},
                        {"check", check ? ComparisonJson(*check) : Json()},
                        {"goal", GoalJson(result.goal)},
                        {"repair", RepairJson(result.repair)},
                        {"warnings", warnings}}),
          result.goal && !result.goal->is_met
              ? "the goal was " + ToString(*result.goal) + ". The best model was written"
              : "",
          check && !check->damage.empty()};
}

}  // namespace requant::cli
