#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <utility>

#include "commands/bench_feed.h"
#include "commands/commands.h"
#include "commands/input_files.h"
#include "commands/model_files.h"
#include "output/describe.h"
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

template <class AnySession>
std::vector<double> TimeRuns(AnySession& session, BenchFeed& inputs, int runs) {
  std::vector<double> times(runs);
  for (double& milliseconds : times) {
    const Clock::time_point start = Clock::now();
    session.Run(inputs.feed());
    milliseconds = MillisecondsSince(start);
    inputs.Advance();
  }
  return times;
}

/// The steps of a run, each with its median time.
template <class AnySession>
std::vector<StepProfile> ProfileRuns(const AnySession& session, const Feed& feed, int runs) {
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

/// The steps' sums by operator, the slowest first.
Report OperatorReport(const std::vector<StepProfile>& steps) {
  struct Sum {
    StepProfile total;
    int64_t steps = 0;
  };
  std::map<std::string, size_t> places;
  std::vector<Sum> sums;
  double milliseconds = 0;
  for (const StepProfile& step : steps) {
    const size_t place = places.try_emplace(step.op, sums.size()).first->second;
    if (place == sums.size()) sums.emplace_back().total.op = step.op;
    sums[place].total.milliseconds += step.milliseconds;
    sums[place].total.multiply_adds += step.multiply_adds;
    ++sums[place].steps;
    milliseconds += step.milliseconds;
  }
  std::stable_sort(sums.begin(), sums.end(), [](const Sum& a, const Sum& b) {
    return a.total.milliseconds > b.total.milliseconds;
  });

  Rows rows = {{"operator", "steps", "ms", "share", "GMAC/s"}};
  std::vector<Json> list;
  for (const auto& [total, count] : sums) {
    const std::optional<double> rate = GmacPerSecond(total);
    rows.push_back({total.op, std::to_string(count), fmt::format("{:.3f}", total.milliseconds),
                    milliseconds > 0 ? Percent(total.milliseconds / milliseconds) : "",
                    rate ? fmt::format("{:.1f}", *rate) : ""});
    list.push_back(Json::object({{"op", total.op},
                                 {"steps", count},
                                 {"total_ms", total.milliseconds},
                                 {"multiply_adds", total.multiply_adds},
                                 {"gmac_per_s", rate}}));
  }
  return {Table(rows, "<>>>>") + "\n", list};
}

/// Without a decoder's cache, which has two inputs for each layer.
std::vector<TensorInfo> InfosOf(const BenchFeed& inputs) {
  std::vector<TensorInfo> infos;
  for (const auto& [name, tensor] : inputs.feed()) {
    if (inputs.cache_inputs().count(name) != 0) continue;
    infos.push_back({name, tensor.dtype(), tensor.shape()});
  }
  return infos;
}

template <class AnySession>
Report Measure(AnySession& session, BenchFeed& inputs, const Arguments& args, double load_ms) {
  TimeRuns(session, inputs, args.warmup);
  const std::vector<TensorInfo> infos = InfosOf(inputs);
  const int64_t first_past = inputs.past();
  const int64_t last_past = first_past + (args.cache ? args.runs - 1 : 0);
  const std::vector<double> times = TimeRuns(session, inputs, args.runs);
  const auto [fastest, slowest] = std::minmax_element(times.begin(), times.end());
  const std::optional<double> peak = PeakMebibytes();
  Report profile;
  Report operators;
  if (args.profile) {
    const std::vector<StepProfile> steps = ProfileRuns(session, inputs.feed(), args.runs);
    profile = ProfileReport(steps);
    operators = OperatorReport(steps);
  }

  Rows rows = TensorRows("input", infos);
  Json cache;
  if (!inputs.cache_inputs().empty()) {
    rows.push_back({"cache", last_past == first_past
                                 ? Counted(first_past, "position")
                                 : fmt::format("{} to {} positions", first_past, last_past)});
    cache = Json::object({{"first", first_past}, {"last", last_past}});
  }
  rows.push_back(
      {"time", fmt::format("{:.3f} ms, the median of {} ({:.3f} to {:.3f})", Median(times),
                           Counted(args.runs, "run"), *fastest, *slowest)});
  rows.push_back({"cpu", Counted(session.threads(), "thread") + ", " + InstructionSet()});
  rows.push_back({"load", fmt::format("{:.1f} ms", load_ms)});
  if (peak) rows.push_back({"memory", fmt::format("{:.1f} MiB at the peak", *peak)});
  return {profile.text + operators.text + Table(rows, "<<"),
          Json::object({{"inputs", TensorsJson(infos)},
                        {"cache", cache},
                        {"median_ms", Median(times)},
                        {"min_ms", *fastest},
                        {"max_ms", *slowest},
                        {"runs", args.runs},
                        {"threads", session.threads()},
                        {"isa", InstructionSet()},
                        {"load_ms", load_ms},
                        {"peak_memory_mb", peak},
                        {"profile", profile.json},
                        {"operators", operators.json}})};
}

}  // namespace

Report BenchCommand(const Arguments& args) {
  Feed given = ReadInputs(args);
  Clock::time_point start = Clock::now();
  // The lengths of a decoder's inputs must stay open for its cache to grow.
  Model model = LoadModel(args.model, args.cache ? args.shapes : WithShapesOf(given, args.shapes));
  const double read_ms = MillisecondsSince(start);
  BenchFeed inputs(model, std::move(given), args.cache);
  start = Clock::now();
  if (!args.cache) {
    const Session session(std::move(model), args.session);
    return Measure(session, inputs, args, read_ms + MillisecondsSince(start));
  }
  StatefulSession session(std::move(model), args.session);
  const double load_ms = read_ms + MillisecondsSince(start);
  inputs.FillCache(session);
  return Measure(session, inputs, args, load_ms);
}

}  // namespace requant::cli
