#include "describe.h"

#include <fmt/core.h>

#include <limits>

namespace requant::cli {
namespace {

Json ShapeJson(const Shape& shape) {
  std::vector<Json> extents;
  for (const int64_t extent : shape) {
    extents.push_back(extent == Shape::kOpen ? Json() : Json(extent));
  }
  return extents;
}

std::string OutputErrorText(const OutputError& error) {
  if (error.sqnr_db == std::numeric_limits<double>::infinity()) return "identical";
  std::string text =
      fmt::format("SQNR {:.1f} dB, largest error {:.3g}", error.sqnr_db, error.max_abs_error);
  if (error.agreement) text += ", same best class " + Percent(*error.agreement);
  return text;
}

}  // namespace

Rows TensorRows(const std::string& title, const std::vector<TensorInfo>& tensors) {
  Rows rows;
  for (const auto& [name, dtype, shape] : tensors) {
    rows.push_back(
        {title, fmt::format("{}: {}, {}", name, dtype ? ToString(*dtype) : "type unknown",
                            shape ? ToString(*shape) : "shape unknown")});
  }
  return rows;
}

Json TensorsJson(const std::vector<TensorInfo>& tensors) {
  std::vector<Json> list;
  list.reserve(tensors.size());
  for (const auto& [name, dtype, shape] : tensors) {
    list.push_back(Json::Object({{"name", name},
                                 {"shape", shape ? ShapeJson(*shape) : Json()},
                                 {"dtype", dtype ? Json(ToString(*dtype)) : Json()}}));
  }
  return list;
}

std::string LayersText(const ModelSummary& summary) {
  std::string text = fmt::format("{} in int8, {} in float", summary.int8_layers.size(),
                                 summary.float_layers.size());
  if (!summary.int8_layers.empty() && !summary.float_layers.empty()) {
    text += fmt::format(" ({})", JoinFirstFew(summary.float_layers));
  }
  return text;
}

std::vector<std::string> OutputErrorLines(const Comparison& comparison) {
  std::vector<std::string> lines;
  lines.reserve(comparison.outputs.size());
  for (const OutputError& error : comparison.outputs) {
    lines.push_back(error.name + ": " + OutputErrorText(error));
  }
  return lines;
}

Json ComparisonJson(const Comparison& comparison) {
  std::vector<Json> outputs;
  outputs.reserve(comparison.outputs.size());
  for (const OutputError& error : comparison.outputs) {
    outputs.push_back(Json::Object({{"name", error.name},
                                    {"sqnr_db", error.sqnr_db},
                                    {"max_abs_error", error.max_abs_error},
                                    {"agreement", error.agreement}}));
  }
  return Json::Object({{"samples", comparison.samples},
                       {"outputs", outputs},
                       {"float_accuracy", comparison.reference_accuracy},
                       {"int8_accuracy", comparison.accuracy}});
}

}  // namespace requant::cli
