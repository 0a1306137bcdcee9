#include <fmt/core.h>

#include <filesystem>

#include "commands.h"
#include "describe.h"
#include "model_files.h"
#include "progress.h"
#include "requant/convert.h"
#include "requant/quantize.h"
#include "requant/report.h"

namespace requant::cli {
namespace {

QuantizeResult QuantizeWithProgress(const Model& model, const Arguments& args) {
  const auto data = args.data_path.empty() ? nullptr : OpenData(args.data_path, model, args.data);
  Progress progress("calibrating");
  QuantizeOptions options = args.quantize;
  options.threads = args.session.threads;
  options.on_progress = progress.callback();
  return Quantize(model, data.get(), options);
}

Rows ErrorRows(const std::optional<Comparison>& check) {
  if (!check) return {{"error", "not measured, for lack of data. `requant compare` measures it"}};
  Rows rows = {{"error", "against float, on " + Counted(check->samples, "calibration sample")}};
  for (const std::string& line : OutputErrorLines(*check)) rows.push_back({"", line});
  for (const auto& row : VerdictRows(*check)) rows.push_back(row);
  return rows;
}

}  // namespace

Report QuantizeCommand(const Arguments& args) {
  if (args.data_path.empty() && args.quantize.method != CalibrationMethod::kNone) {
    throw UsageError("quantize needs typical inputs: give --calib DATA, or else --method none");
  }
  if (args.data_path.empty() && !args.report.empty()) {
    throw UsageError("--report needs samples: give --calib DATA");
  }
  CheckModelOutput(args.output, args.model);
  if (!args.report.empty()) CheckReportPath(args.report);

  const Model model = LoadModel(args.model, args.shapes);
  const QuantizeResult result = QuantizeWithProgress(model, args);
  std::vector<std::string> warnings = SaveWarnings(result.model, args.output);
  warnings.insert(warnings.begin(), result.warnings.begin(), result.warnings.end());
  PrintWarnings(warnings);
  const ModelSummary summary = Inspect(result.model);
  const int64_t bytes_before = Inspect(model).parameter_bytes;
  const std::vector<std::string> files = Save(result.model, args.output);
  // The last file holds the parameters.
  const auto bytes_after = static_cast<int64_t>(std::filesystem::file_size(files.back()));
  const std::optional<Comparison> check =
      Review(model, result, args.report,
             {args.session.threads, nullptr, ReportTitle(args.output, args.model.path), {}});

  Rows rows = {{"wrote", Join(files)},
               {"layers", LayersText(summary)},
               {"size", fmt::format("{} of parameters before, {} after", ByteSize(bytes_before),
                                    ByteSize(bytes_after))}};
  for (const auto& row : ErrorRows(check)) rows.push_back(row);
  if (!args.report.empty()) rows.push_back({"report", args.report});
  return {Table(rows, "<<"), Json::Object({{"files", files},
                                           {"int8_layers", summary.int8_layers},
                                           {"float_layers", summary.float_layers},
                                           {"bytes_before", bytes_before},
                                           {"bytes_after", bytes_after},
                                           {"check", check ? ComparisonJson(*check) : Json()},
                                           {"warnings", warnings}})};
}

}  // namespace requant::cli
