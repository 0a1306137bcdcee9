#include "commands/commands.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "output/progress.h"
#include "output/text.h"
#include "requant/calibration.h"
#include "requant/checked_data.h"

namespace requant::cli {

std::optional<Calibration> LoadStatistics(const std::vector<std::string>& paths) {
  std::optional<Calibration> all;
  for (const std::string& path : paths) {
    const Calibration part = Calibration::Load(path);
    all = all ? all->MergedWith(part) : part;
  }
  return all;
}

Report CalibrateCommand(const Arguments& args) {
  if (args.data_path.empty() && args.statistics_paths.empty()) {
    throw UsageError("calibrate needs --calib DATA, or --stats FILE... to merge");
  }
  RequireNoInput(args.output, args);
  CheckCalibrationPath(args.output);
  const Model model = LoadModel(args.model, args.shapes);
  std::optional<Calibration> all = LoadStatistics(args.statistics_paths);
  if (all) all->RequireOf(model);
  std::vector<std::string> warnings;
  if (!args.data_path.empty()) {
    const auto data = OpenData(args.data_path, model, args.data);
    CheckedData checked(*data, {model});
    Progress progress("calibrating");
    const Calibration own =
        Calibration::Gather(model, checked, args.session.threads, progress.callback());
    all = all ? all->MergedWith(own) : own;
    warnings = checked.warnings();
  }
  PrintWarnings(warnings);
  all->Save(args.output);
  return {Table({{"wrote", args.output}, {"from", Counted(all->samples(), "sample")}}, "<<"),
          Json::object({{"files", std::vector{args.output}}, {"samples", all->samples()}})};
}

}  // namespace requant::cli
