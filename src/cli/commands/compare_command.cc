#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "commands/commands.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "output/progress.h"
#include "requant/checked_data.h"
#include "requant/report.h"

namespace requant::cli {
namespace {

Comparison CompareWithProgress(const Model& reference, const Model& model, DataSource& data,
                               const Arguments& args) {
  Progress progress("comparing");
  const int threads = args.session.threads;
  if (args.report.empty())
    return Compare(reference, model, data,
                   {threads, progress.callback(), /*measure_speed=*/true, args.kinds});
  const std::string title = ReportTitle(args.int8_model.path, args.model.path);
  return WriteReport(reference, model, data, args.report,
                     {threads, progress.callback(), title, {}, args.kinds});
}

/// The words that quantize the float model anew, on the data that the int8 model failed on.
std::vector<std::string> AsQuantizeCall(const Arguments& args) {
  std::vector<std::string> call{"quantize"};
  for (size_t index = 1; index < args.words.size(); ++index) {
    const std::string& word = args.words[index];
    const std::string flag = word.substr(0, word.find('='));
    if (flag == "--int8-params" || flag == "--labels" || flag == "--data") {
      if (flag == word) ++index;
    } else if (word != args.int8_model.path) {
      call.push_back(word);
    }
  }
  call.insert(call.end(), {"--calib", args.data_path, "-o",
                           IsOnnxPath(args.int8_model.path) ? "retry.onnx" : "retry-symbol.json"});
  return call;
}

bool HasSubfolders(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code no_folder;
  return std::any_of(fs::directory_iterator(path, no_folder), fs::directory_iterator(),
                     [&](const fs::directory_entry& entry) {
                       return entry.path().filename().native()[0] != '.' &&
                              entry.is_directory(no_folder);
                     });
}

}  // namespace

Report CompareCommand(const Arguments& args) {
  if (!args.report.empty()) CheckReportPath(args.report);
  const Model reference = LoadModel(args.model, args.shapes);
  const Model model = LoadModel(args.int8_model, args.shapes);
  const auto data = OpenData(args.data_path, reference, args.data);
  CheckedData checked(*data, {reference, model});
  const Comparison comparison = CompareWithProgress(reference, model, checked, args);
  PrintWarnings(checked.warnings());

  Rows rows = {{"samples", std::to_string(comparison.samples)}};
  for (const std::string& line : OutputErrorLines(comparison)) rows.push_back({"output", line});
  if (comparison.reference_accuracy && comparison.accuracy) {
    rows.push_back(
        {"accuracy", fmt::format("{} in float, {} in int8", Percent(*comparison.reference_accuracy),
                                 Percent(*comparison.accuracy))});
  } else if (HasSubfolders(args.data_path)) {
    rows.push_back(
        {"accuracy",
         "not measured. It needs class scores, and --labels or just one subfolder for each class"});
  }
  for (const auto& row : VerdictRows(comparison, AsQuantizeCall(args))) rows.push_back(row);
  if (!args.report.empty()) rows.push_back({"report", args.report});
  return {Table(rows, "<<"), ComparisonJson(comparison), "", !comparison.damage.empty()};
}

}  // namespace requant::cli
