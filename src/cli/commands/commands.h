#pragma once

#include <string>

#include "arguments/arguments.h"
#include "output/json.h"

namespace requant::cli {

/// A command's result, for people and for programs. Only one of the two goes to stdout.
struct Report {
  std::string text;
  Json json;
  /// If it is not empty, the command has failed, though it has a result.
  std::string failure = {};
  /// The result is a model that the check found damaged.
  bool is_damaged = false;
};

Report QuantizeCommand(const Arguments& args);
Report CalibrateCommand(const Arguments& args);
Report RunCommand(const Arguments& args);
Report CompareCommand(const Arguments& args);
Report ConvertCommand(const Arguments& args);
Report InspectCommand(const Arguments& args);
Report BenchCommand(const Arguments& args);
Report OpsCommand(const Arguments& args);

/// Merges them. Nothing for no files.
std::optional<Calibration> LoadStatistics(const std::vector<std::string>& paths);

}  // namespace requant::cli
