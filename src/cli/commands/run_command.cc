#include <fmt/core.h>

#include <utility>

#include "commands/commands.h"
#include "commands/input_files.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "requant/calibration.h"
#include "requant/checked_data.h"
#include "requant/error.h"
#include "requant/session.h"

namespace requant::cli {
namespace {

std::vector<std::string> WarningsFor(const Model& model, const Feed& feed) {
  const auto data = OpenData({{feed, {}, ""}});
  CheckedData checked(*data, {model});
  checked.Next();
  return checked.warnings();
}

}  // namespace

Report RunCommand(const Arguments& args) {
  if (!HasExtension(args.output, ".npz")) {
    throw UsageError(fmt::format("run writes an .npz, but -o names '{}'", args.output));
  }
  RequireNoInput(args.output, args);
  CheckCalibrationPath(args.output);  // Statistics are an .npz too.
  Feed feed = ReadInputs(args);
  Model model = LoadModel(args.model, WithShapesOf(feed, args.shapes));
  if (feed.count("") != 0) feed = {{OnlyInput(model, "--input"), feed.at("")}};

  const std::vector<std::string> warnings = WarningsFor(model, feed);
  const std::vector<NamedTensor> outputs = Session(std::move(model), args.session).Run(feed);
  PrintWarnings(warnings);
  SaveArrays(outputs, args.output);

  std::vector<TensorInfo> infos;
  infos.reserve(outputs.size());
  for (const auto& [name, tensor] : outputs) {
    infos.push_back({name, tensor.dtype(), tensor.shape()});
  }
  Rows rows = TensorRows("output", infos);
  rows.push_back({"wrote", args.output});
  return {Table(rows, "<<"),
          Json::object({{"files", std::vector{args.output}}, {"outputs", TensorsJson(infos)}})};
}

}  // namespace requant::cli
