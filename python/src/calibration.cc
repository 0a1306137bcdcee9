// Quantizing and comparing: the long calls, which Ctrl-C stops.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <utility>

#include "bindings.h"
#include "messages.h"
#include "requant/checked_data.h"
#include "requant/convert.h"
#include "requant/error.h"
#include "requant/quantize.h"
#include "requant/report.h"
#include "requant/shards.h"
#include "signals.h"

namespace requant::python {
namespace {

using Path = std::filesystem::path;
using Names = std::vector<std::string>;

using KindNames = std::map<std::string, std::string>;

OutputKinds KindsOf(const KindNames& names) {
  OutputKinds kinds;
  for (const auto& [output, name] : names) kinds[output] = ParseOutputKind(name);
  return kinds;
}

QuantizeOptions OptionsOf(const std::string& method, const std::string& mode,
                          const std::string& target, Names exclude, Names exclude_ops, int threads,
                          const KindNames& kinds) {
  QuantizeOptions options;
  options.kinds = KindsOf(kinds);
  options.method = ParseCalibrationMethod(method);
  options.mode = ParseQuantizeMode(mode);
  options.target = ParseTarget(target);
  options.exclude = std::move(exclude);
  options.exclude_ops = std::move(exclude_ops);
  options.threads = threads;
  options.on_progress = SignalCheck();
  return options;
}

void SetGoal(QuantizeOptions& options, std::optional<double> min_sqnr_db,
             const std::function<double(Model)>& drop, double max_drop, double max_seconds,
             int max_trials) {
  options.goal = {min_sqnr_db, drop, max_drop, max_seconds, max_trials};
}

Calibration Gather(const Model& model, DataSource& data, int threads) {
  CheckedData checked(data, {model});
  Calibration calibration =
      Interruptible([&] { return Calibration::Gather(model, checked, threads, SignalCheck()); });
  Warn(checked.warnings());
  return calibration;
}

nb::tuple DescribeComparison(const Comparison& result) {
  nb::list outputs;
  for (const OutputError& error : result.outputs) {
    outputs.append(nb::make_tuple(error.name, error.sqnr_db, error.max_abs_error, error.agreement,
                                  ToString(error.kind), error.mean_cosine, error.worst_cosine,
                                  error.kl_divergence));
  }
  const Speed speed = result.speed.value_or(Speed{});
  return nb::make_tuple(
      result.samples, outputs, result.reference_accuracy, result.accuracy, result.damage,
      nb::make_tuple(speed.reference_milliseconds, speed.milliseconds, speed.is_faster()),
      ToString(result.verdict), result.doubts, result.nodes_at_fault);
}

nb::tuple QuantizeModel(const Model& model, DataSource* data, const QuantizeOptions& options,
                        const std::optional<Path>& report, const std::optional<Path>& output) {
  if (report) CheckReportPath(*report);
  if (output) {
    CheckSavePath(*output);
    CheckCanSave(model, options.target, *output);
  }
  std::optional<CheckedData> checked;
  if (data != nullptr) checked.emplace(*data, std::vector{model});
  QuantizeResult result =
      Interruptible([&] { return Quantize(model, checked ? &*checked : nullptr, options); });
  if (checked) Warn(checked->warnings());
  SavedModel saved;
  if (output) {
    saved = Interruptible([&] { return SaveQuantized(model, options, result, *output); });
    Warn(Released([&] { return SaveWarnings(result.model, *output); }));
  }
  const ReportOptions review{options.threads, SignalCheck(), "", {}};
  const Comparison check = Interruptible([&] {
                             return Review(model, result, report.value_or(""), review);
                           }).value_or(Comparison{});
  const std::string slowness =
      check.speed && !check.speed->is_faster() ? ToString(*check.speed) : "";
  nb::object missed = nb::none();
  if (result.goal && !result.goal->is_met) {
    missed = nb::make_tuple(ToString(*result.goal), result.goal->sqnr_db, result.goal->drop);
  }
  return nb::make_tuple(std::move(result.model), result.warnings, slowness, result.ranges, missed,
                        DescribeComparison(check), MessageForPython(saved.why_not_run),
                        result.repair ? ToString(*result.repair) : "");
}

Recipe ChooseRecipeOn(const Model& model, DataSource* data, const QuantizeOptions& options) {
  const InterruptScope between_steps([check = SignalCheck()]() mutable { check(0, std::nullopt); });
  return Released([&] { return ChooseRecipe(model, data, options); });
}

nb::tuple CompareModels(const Model& reference, const Model& model, DataSource& data, int threads,
                        const std::optional<Path>& report, const KindNames& kinds) {
  CheckedData checked(data, {reference, model});
  const Comparison comparison = Interruptible([&] {
    return report ? WriteReport(reference, model, checked, *report,
                                {threads, SignalCheck(), "", {}, KindsOf(kinds)})
                  : Compare(reference, model, checked,
                            {threads, SignalCheck(), /*measure_speed=*/true, KindsOf(kinds)});
  });
  Warn(checked.warnings());
  return DescribeComparison(comparison);
}

using Shard = std::pair<Names, std::vector<double>>;

Shard CompareOnShard(const Model& reference, const Model& model, DataSource& data, int threads,
                     const KindNames& kinds) {
  ShardComparison shard =
      Interruptible([&] { return CompareShard(reference, model, data, threads, KindsOf(kinds)); });
  return {std::move(shard.outputs), std::move(shard.sums)};
}

nb::tuple MergeShards(const std::vector<Shard>& pairs) {
  std::vector<ShardComparison> shards;
  shards.reserve(pairs.size());
  for (const auto& [outputs, sums] : pairs) shards.push_back({outputs, sums});
  return DescribeComparison(MergeComparisons(shards));
}

}  // namespace

void BindCalibration(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Calibration>(module, "Calibration")
      .def(
          "save", [](const Calibration& self, const Path& path) { self.Save(path); }, WithoutGil())
      .def("merged_with", &Calibration::MergedWith, WithoutGil())
      .def("samples", &Calibration::samples);
  module.def(
      "load_calibration", [](const Path& path) { return Calibration::Load(path); }, WithoutGil());
  module.def("gather", Gather);
  nb::class_<QuantizeOptions>(module, "QuantizeOptions")
      .def_rw("statistics", &QuantizeOptions::statistics)
      .def_rw("enable", &QuantizeOptions::enable)
      .def_rw("disable", &QuantizeOptions::disable)
      .def_rw("weight_bits", &QuantizeOptions::weight_bits)
      .def_rw("ranges", &QuantizeOptions::ranges)
      .def("set_goal", SetGoal, "min_sqnr_db"_a.none(), "drop"_a.none(), "max_drop"_a,
           "max_seconds"_a, "max_trials"_a);
  module.def("quantize_options", OptionsOf);
  module.def("quantize_model", QuantizeModel, "model"_a, "data"_a.none(), "options"_a,
             "report"_a.none(), "output"_a.none());
  module.def("choose_recipe", ChooseRecipeOn, "model"_a, "data"_a.none(), "options"_a);
  module.def("load_ranges", [](const Path& path) { return LoadRanges(path); });
  module.def("save_ranges",
             [](const Ranges& ranges, const Path& path) { SaveRanges(ranges, path); });
  module.def("check_calibration_path", [](const Path& path) { CheckCalibrationPath(path); });
  module.def("compare", CompareModels, "reference"_a, "model"_a, "data"_a, "threads"_a,
             "report"_a.none(), "kinds"_a);
  module.def("batch_axes", BatchAxes);
  module.def("compare_shard", CompareOnShard);
  module.def("merge_comparisons", MergeShards);
}

}  // namespace requant::python
