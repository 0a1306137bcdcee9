#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <utility>

#include "commands/commands.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "requant/convert.h"
#include "requant/session.h"

namespace requant::cli {
namespace {

using Clock = std::chrono::steady_clock;

double MillisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Not getrusage, whose peak includes that of the process which started this one.
std::optional<double> PeakMebibytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    double kibibytes = 0;
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes / 1024;
  }
  return std::nullopt;
}

std::vector<double> TimeRuns(const Session& session, const Feed& feed, int runs) {
  std::vector<double> times(runs);
  for (double& milliseconds : times) {
    const Clock::time_point start = Clock::now();
    session.Run(feed);
    milliseconds = MillisecondsSince(start);
  }
  return times;
}

/// The steps of a run, each with its median time.
std::vector<StepProfile> ProfileRuns(const Session& session, const Feed& feed, int runs) {
  std::vector<StepProfile> steps;
  std::vector<std::vector<double>> times;
  for (int run = 0; run < runs; ++run) {
    steps = session.Profile(feed);
    times.resize(steps.size());
    for (size_t i = 0; i < steps.size(); ++i) times[i].push_back(steps[i].milliseconds);
  }
  for (size_t i = 0; i < steps.size(); ++i) steps[i].milliseconds = Median(times[i]);
  return steps;
}

std::optional<double> GmacPerSecond(const StepProfile& step) {
  if (step.multiply_adds == 0 || step.milliseconds <= 0) return std::nullopt;
  return static_cast<double>(step.multiply_adds) / step.milliseconds / 1e6;
}

Report ProfileReport(const std::vector<StepProfile>& steps) {
  Rows rows = {{"step", "operator", "kernel", "ms", "GMAC/s"}};
  std::vector<Json> list;
  for (const StepProfile& step : steps) {
    const std::optional<double> rate = GmacPerSecond(step);
    rows.push_back({step.name, step.op, step.kernel, fmt::format("{:.3f}", step.milliseconds),
                    rate ? fmt::format("{:.1f}", *rate) : ""});
    list.push_back(Json::object({{"name", step.name},
                                 {"op", step.op},
                                 {"kernel", step.kernel},
                                 {"median_ms", step.milliseconds},
                                 {"multiply_adds", step.multiply_adds},
                                 {"gmac_per_s", rate}}));
  }
  return {Table(rows, "<<<>>") + "\n", list};
}

std::vector<TensorInfo> InfosOf(const Feed& feed) {
  std::vector<TensorInfo> infos;
  for (const auto& [name, tensor] : feed) infos.push_back({name, tensor.dtype(), tensor.shape()});
  return infos;
}

}  // namespace

Report BenchCommand(const Arguments& args) {
  const Clock::time_point start = Clock::now();
  Model model = LoadModel(args.model, args.shapes);
  const std::vector<TensorInfo> inputs = model.inputs();
  const Session session(std::move(model), args.session);
  const double load_ms = MillisecondsSince(start);

  const Feed feed = RandomFeed(inputs);
  TimeRuns(session, feed, args.warmup);
  const std::vector<double> times = TimeRuns(session, feed, args.runs);
  const auto [fastest, slowest] = std::minmax_element(times.begin(), times.end());
  const std::optional<double> peak = PeakMebibytes();
  const Report profile =
      args.profile ? ProfileReport(ProfileRuns(session, feed, args.runs)) : Report{};

  Rows rows = TensorRows("input", InfosOf(feed));
  rows.push_back(
      {"time", fmt::format("{:.3f} ms, the median of {} ({:.3f} to {:.3f})", Median(times),
                           Counted(args.runs, "run"), *fastest, *slowest)});
  rows.push_back({"cpu", Counted(session.threads(), "thread") + ", " + InstructionSet()});
  rows.push_back({"load", fmt::format("{:.1f} ms", load_ms)});
  if (peak) rows.push_back({"memory", fmt::format("{:.1f} MiB at the peak", *peak)});
  return {profile.text + Table(rows, "<<"), Json::object({{"inputs", TensorsJson(InfosOf(feed))},
                                                          {"median_ms", Median(times)},
                                                          {"min_ms", *fastest},
                                                          {"max_ms", *slowest},
                                                          {"runs", args.runs},
                                                          {"threads", session.threads()},
                                                          {"isa", InstructionSet()},
                                                          {"load_ms", load_ms},
                                                          {"peak_memory_mb", peak},
                                                          {"profile", profile.json}})};
}

}  // namespace requant::cli
