#include <fmt/core.h>

#include "commands.h"
#include "describe.h"
#include "model_files.h"
#include "progress.h"
#include "requant/report.h"

namespace requant::cli {

Report CompareCommand(const Arguments& args) {
  const Model reference = LoadModel(args.model, args.shapes);
  const Model model = LoadModel(args.int8_model, args.shapes);
  const auto data = OpenData(args.data_path, reference, args.data);
  Progress progress("comparing");
  const int threads = args.session.threads;
  const Comparison comparison =
      args.report.empty()
          ? Compare(reference, model, *data, {threads, progress.callback(), /*measure_speed=*/true})
          : WriteReport(reference, model, *data, args.report,
                        {threads,
                         progress.callback(),
                         ReportTitle(args.int8_model.path, args.model.path),
                         {}});

  Rows rows = {{"samples", std::to_string(comparison.samples)}};
  for (const std::string& line : OutputErrorLines(comparison)) rows.push_back({"output", line});
  if (comparison.reference_accuracy && comparison.accuracy) {
    rows.push_back(
        {"accuracy", fmt::format("{} in float, {} in int8", Percent(*comparison.reference_accuracy),
                                 Percent(*comparison.accuracy))});
  }
  for (const auto& row : VerdictRows(comparison)) rows.push_back(row);
  if (!args.report.empty()) rows.push_back({"report", args.report});
  return {Table(rows, "<<"), ComparisonJson(comparison)};
}

}  // namespace requant::cli
