#include <fmt/core.h>

#include <algorithm>

#include "commands/commands.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "requant/error.h"
#include "requant/inspect.h"

namespace requant::cli {
namespace {

struct InspectedModel {
  Model model;
  bool has_parameters;
};

InspectedModel LoadWithOrWithoutParameters(const Arguments& args) {
  try {
    return {LoadModel(args.model, args.shapes), true};
  } catch (const Error&) {
    // Any other fault of the files is thrown again.
    return {LoadModel(args.model, args.shapes, Parameters::kOptional), false};
  }
}

std::string ParametersText(const ModelSummary& summary, bool has_parameters) {
  std::string size = fmt::format("{}, {}", Counted(summary.parameter_count, "value"),
                                 ByteSize(summary.parameter_bytes));
  if (has_parameters) return size;
  const std::string missing = "missing, so the model cannot run; --params names their file";
  return summary.parameter_count == 0 ? missing : fmt::format("{} ({})", missing, size);
}

std::string OperatorTable(const ModelSummary& summary) {
  std::vector<std::pair<std::string, int64_t>> counts(summary.operators.begin(),
                                                      summary.operators.end());
  std::stable_sort(counts.begin(), counts.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  Rows rows = {{"nodes", "operator"}};
  for (const auto& [name, count] : counts) rows.push_back({std::to_string(count), name});
  return Table(rows, "><");
}

std::string NodeTable(const std::vector<NodeInfo>& nodes) {
  Rows rows = {{"node", "operator", "scheme", "result", "range"}};
  for (const NodeInfo& node : nodes) {
    rows.push_back(
        {node.name, node.op, ToString(node.scheme), Join(node.outputs),
         node.range ? fmt::format("{:.4g} to {:.4g}", node.range->first, node.range->second) : ""});
  }
  return Table(rows, "<<<<<");
}

Json NodesJson(const std::vector<NodeInfo>& nodes) {
  Json objects = Json::array();
  for (const NodeInfo& node : nodes) {
    const Json range = node.range ? Json(*node.range) : Json();
    objects.push_back(Json::object({{"name", node.name},
                                    {"op", node.op},
                                    {"inputs", node.inputs},
                                    {"outputs", node.outputs},
                                    {"scheme", ToString(node.scheme)},
                                    {"range", range}}));
  }
  return objects;
}

std::string PromiseText(const ModelSummary& summary) {
  const auto& by_cpu = summary.cpu_dependent_nodes;
  const auto& by_batch = summary.batch_dependent_nodes;
  std::string text;
  if (!by_cpu.empty()) {
    text += fmt::format(
        "The integers may differ between CPUs, thread counts and batch sizes, because float\n"
        "layers run ahead of a quantizer: {}.\n",
        JoinFirstFew(by_cpu));
  }
  if (!by_batch.empty()) {
    text += fmt::format(
        "A sample's result depends on the rest of its batch, because ranges are taken at run\n"
        "time: {}.\n",
        JoinFirstFew(by_batch));
  }
  if (!text.empty()) return text;
  if (summary.int8_layers.empty()) {
    return "No layer is in int8. Float results may differ in their last digits between CPUs.\n";
  }
  return "The model gives the same integers on every CPU, thread count and batch size.\n";
}

}  // namespace

Report InspectCommand(const Arguments& args) {
  const auto [model, has_parameters] = LoadWithOrWithoutParameters(args);
  const ModelSummary summary = Inspect(model);
  const std::vector<TensorInfo> inputs = model.inputs();
  const std::vector<TensorInfo> outputs = model.outputs();

  Rows rows = TensorRows("input", inputs);
  for (const auto& row : TensorRows("optional", model.optional_inputs())) rows.push_back(row);
  for (const auto& row : TensorRows("output", outputs)) rows.push_back(row);
  rows.push_back({"layers", LayersText(summary)});
  rows.push_back({"parameters", ParametersText(summary, has_parameters)});

  const std::vector<NodeInfo> nodes = args.nodes ? ListNodes(model) : std::vector<NodeInfo>();
  return {fmt::format("{}\n{}\n{}", Table(rows, "<<"),
                      args.nodes ? NodeTable(nodes) : OperatorTable(summary), PromiseText(summary)),
          Json::object({{"inputs", TensorsJson(inputs)},
                        {"optional_inputs", TensorsJson(model.optional_inputs())},
                        {"outputs", TensorsJson(outputs)},
                        {"operators", summary.operators},
                        {"nodes", args.nodes ? NodesJson(nodes) : Json()},
                        {"int8_layers", summary.int8_layers},
                        {"int4_layers", summary.int4_layers},
                        {"float_layers", summary.float_layers},
                        {"has_parameters", has_parameters},
                        {"parameter_count", summary.parameter_count},
                        {"parameter_bytes", summary.parameter_bytes},
                        {"cpu_dependent_nodes", summary.cpu_dependent_nodes},
                        {"batch_dependent_nodes", summary.batch_dependent_nodes}})};
}

}  // namespace requant::cli
