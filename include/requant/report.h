#pragma once

#include <optional>
#include <string>
#include <vector>

#include "requant/compare.h"
#include "requant/quantize.h"

namespace requant {

struct ReportOptions {
  int threads = 0;  ///< As in SessionOptions.
  ProgressCallback on_progress;
  /// Heads the page: the model's name, say.
  std::string title;
  /// From QuantizeResult. Without them, the page tells what the graph shows.
  std::vector<FloatNode> left_in_float;
  OutputKinds kinds = {};  ///< As in CompareOptions.
};

/// Compares and times two models as Compare does, and writes one self-contained HTML page: the
/// verdict, then error, ranges and time by layer, and what is in float. Layers are measured on the
/// first samples only. `path` ends in .html.
Comparison WriteReport(const Model& reference, const Model& model, DataSource& data,
                       const std::string& path, const ReportOptions& options = {});

/// Completes the check of what Quantize made of `model`: adds the speed if the target is requant,
/// and writes a report on the same samples unless `report_path` is empty. Without samples there is
/// no check, and no report.
std::optional<Comparison> Review(const Model& model, const QuantizeResult& result,
                                 const std::string& report_path, ReportOptions options = {});

/// Throws what WriteReport would for this path, so that long work need not come first.
void CheckReportPath(const std::string& path);

}  // namespace requant
