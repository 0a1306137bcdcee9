#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "commands.h"
#include "describe.h"
#include "model_files.h"
#include "random_feed.h"
#include "requant/convert.h"
#include "requant/error.h"
#include "requant/inspect.h"

namespace requant::cli {
namespace {

bool HasNan(const NamedTensor& output) {
  const std::vector<float> values = output.tensor.ToVector<float>();
  return std::any_of(values.begin(), values.end(), [](float value) { return std::isnan(value); });
}

/// Null, with a warning, if there is none on which the model gives numbers.
std::unique_ptr<DataSource> RandomSample(const Model& model, const Arguments& args,
                                         std::vector<std::string>& warnings) {
  std::string cause = "the shapes of the model's inputs are unknown. Give --shape or --data";
  if (const auto inputs = SampleInputs(model)) {
    const Feed feed = RandomFeed(*inputs);
    try {
      const std::vector<NamedTensor> outputs = Session(model, args.session).Run(feed);
      if (std::none_of(outputs.begin(), outputs.end(), HasNan)) return OpenData({{feed, {}, ""}});
      cause = "the model gives NaN for a random sample. Give --data";
    } catch (const Error& error) {
      cause = fmt::format("the model refuses a random sample: {}. Give --data", error.what());
    }
  }
  warnings.push_back("the result was not checked, since " + cause);
  return nullptr;
}

/// Floats differ only by their order of summation. Between codes, one that rounds the other way
/// spreads until the difference is as large as the error of quantizing itself.
void RequireClose(const Comparison& check, const Model& model) {
  constexpr double kNegligible = 1e-6;
  const double least_sqnr_db = Inspect(model).int8_layers.empty() ? 40 : 6;
  for (size_t index = 0; index < check.outputs.size(); ++index) {
    const OutputError& error = check.outputs[index];
    if (error.sqnr_db >= least_sqnr_db || error.max_abs_error <= kNegligible) continue;
    throw Error("it differs from the model in the output " + OutputErrorLines(check)[index]);
  }
}

Comparison ReadBackAndCompare(const Model& model, DataSource& sample, const Arguments& args) {
  try {
    Comparison check = Compare(model, Load(args.output), sample, {args.session.threads, nullptr});
    RequireClose(check, model);
    return check;
  } catch (const Error& error) {
    throw Error(fmt::format("{} was written, but failed its check, so do not rely on it: {}",
                            args.output, error.what()));
  }
}

}  // namespace

Report ConvertCommand(const Arguments& args) {
  CheckModelOutput(args.output, args.model);
  const Model model = LoadModel(args.model, args.shapes);
  std::vector<std::string> warnings = SaveWarnings(model, args.output);
  const bool is_random = args.data_path.empty();
  const auto sample =
      is_random ? RandomSample(model, args, warnings) : OpenData(args.data_path, model, args.data);
  const std::vector<std::string> files = Save(model, args.output);
  PrintWarnings(warnings);

  std::string text = "wrote " + Join(files) + "\n";
  Json check;
  if (sample != nullptr) {
    const Comparison comparison = ReadBackAndCompare(model, *sample, args);
    text += fmt::format("read back, and compared on {}\n",
                        is_random ? "a random sample" : Counted(comparison.samples, "sample"));
    for (const std::string& line : OutputErrorLines(comparison))
      text += fmt::format("  {}\n", line);
    check = ComparisonJson(comparison);
  }
  return {text, Json::Object({{"files", files}, {"check", check}, {"warnings", warnings}})};
}

}  // namespace requant::cli
