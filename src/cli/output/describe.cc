#include "output/describe.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <string_view>

namespace requant::cli {
namespace {

Json ShapeJson(const Shape& shape) {
  std::vector<Json> extents;
  for (const int64_t extent : shape) {
    extents.push_back(extent == Shape::kOpen ? Json() : Json(extent));
  }
  return extents;
}

Json SpeedJson(const Speed& speed) {
  return Json::object({{"float_ms", speed.reference_milliseconds},
                       {"int8_ms", speed.milliseconds},
                       {"faster", speed.is_faster()}});
}

std::string QuotedForShell(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=./,:@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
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
    list.push_back(Json::object({{"name", name},
                                 {"shape", shape ? ShapeJson(*shape) : Json()},
                                 {"dtype", dtype ? Json(ToString(*dtype)) : Json()}}));
  }
  return list;
}

std::string LayersText(const ModelSummary& summary) {
  const size_t narrow = summary.int4_layers.size();
  std::string text = narrow > 0 ? fmt::format("{} with 4-bit weights, ", narrow) : "";
  text += fmt::format("{} in int8, {} in float", summary.int8_layers.size() - narrow,
                      summary.float_layers.size());
  if (!summary.int8_layers.empty() && !summary.float_layers.empty()) {
    text += fmt::format(" ({})", JoinFirstFew(summary.float_layers));
  }
  return text;
}

std::string ReportTitle(const std::string& int8_path, const std::string& float_path) {
  const auto name = [](const std::filesystem::path& path) { return path.filename().string(); };
  return fmt::format("{} against {}", name(int8_path), name(float_path));
}

std::vector<std::string> OutputErrorLines(const Comparison& comparison) {
  std::vector<std::string> lines;
  lines.reserve(comparison.outputs.size());
  for (const OutputError& error : comparison.outputs) {
    lines.push_back(error.name + ": " + ToString(error));
  }
  return lines;
}

Rows VerdictRows(const Comparison& comparison, std::vector<std::string> quantize_call) {
  Rows rows;
  if (comparison.speed) rows.push_back({"speed", ToString(*comparison.speed)});
  const bool is_damaged = comparison.verdict == Verdict::kDamaged;
  rows.push_back({"verdict", is_damaged ? "DAMAGED" : ToString(comparison.verdict)});
  for (const std::string& sign : comparison.damage) rows.push_back({"", sign});
  for (const std::string& doubt : comparison.doubts) rows.push_back({"", doubt});
  const std::vector<std::string>& faults = comparison.nodes_at_fault;
  if (faults.empty()) return rows;
  rows.push_back({"at fault", Join(faults)});
  quantize_call.emplace_back("--exclude");
  quantize_call.insert(quantize_call.end(), faults.begin(), faults.end());
  std::string command = "requant";
  for (const std::string& word : quantize_call) command += " " + QuotedForShell(word);
  rows.push_back({"try", command});
  return rows;
}

std::string NotCheckedText(const SavedModel& saved, const char* data_flag) {
  return fmt::format("the result was not checked, since {}. Give --shape or {}", saved.why_not_run,
                     data_flag);
}

void PrintWarnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings)
    fmt::print(stderr, "requant: warning: {}\n", Printable(warning));
}

Json ComparisonJson(const Comparison& comparison) {
  std::vector<Json> outputs;
  outputs.reserve(comparison.outputs.size());
  for (const OutputError& error : comparison.outputs) {
    outputs.push_back(Json::object({{"name", error.name},
                                    {"sqnr_db", error.sqnr_db},
                                    {"max_abs_error", error.max_abs_error},
                                    {"agreement", error.agreement},
                                    {"kind", ToString(error.kind)},
                                    {"mean_cosine", error.mean_cosine},
                                    {"worst_cosine", error.worst_cosine},
                                    {"kl_divergence", error.kl_divergence}}));
  }
  return Json::object({{"samples", comparison.samples},
                       {"outputs", outputs},
                       {"float_accuracy", comparison.reference_accuracy},
                       {"int8_accuracy", comparison.accuracy},
                       {"verdict", ToString(comparison.verdict)},
                       {"damage", comparison.damage},
                       {"doubts", comparison.doubts},
                       {"nodes_at_fault", comparison.nodes_at_fault},
                       {"speed", comparison.speed ? SpeedJson(*comparison.speed) : Json()}});
}

}  // namespace requant::cli
