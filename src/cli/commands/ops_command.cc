#include "commands/commands.h"
#include "output/text.h"
#include "requant/inspect.h"
#include "requant/onnx.h"

namespace requant::cli {
namespace {

std::string FirstSentence(const std::string& text) {
  const size_t stop = text.find(". ");
  return stop == std::string::npos ? text : text.substr(0, stop + 1);
}

Json OperatorJson(const OperatorInfo& op) {
  std::vector<Json> attributes;
  attributes.reserve(op.attributes.size());
  for (const auto& [name, type, description] : op.attributes) {
    attributes.push_back(
        Json::object({{"name", name}, {"type", type}, {"description", description}}));
  }
  return Json::object({{"name", op.name},
                       {"aliases", op.aliases},
                       {"description", op.description},
                       {"inputs", op.inputs},
                       {"outputs", op.outputs},
                       {"attributes", attributes},
                       {"quantizable", op.quantizable}});
}

Report ListAll() {
  Rows rows = {{"operator", "quantizable", "description"}};
  std::vector<Json> list;
  for (const OperatorInfo& op : ListOperators()) {
    rows.push_back({op.name, op.quantizable, FirstSentence(op.description)});
    list.push_back(OperatorJson(op));
  }
  return {Table(rows, "<<<"), Json::object({{"operators", list}})};
}

Report ListOnnx() {
  const std::vector<std::string> names = ListOnnxOperators();
  std::string text;
  for (const std::string& name : names) text.append(name).append("\n");
  return {text, Json::object({{"operators", names}})};
}

Report DescribeOne(const OperatorInfo& op) {
  Rows rows;
  if (!op.aliases.empty()) rows.push_back({"aliases", Join(op.aliases)});
  rows.push_back({"inputs", Join(op.inputs)});
  rows.push_back({"outputs", Join(op.outputs)});
  rows.push_back({"quantizable", op.quantizable});
  std::string text = op.name + ": " + op.description + "\n\n" + Table(rows, "<<");

  Rows attributes;
  for (const auto& [name, type, description] : op.attributes) {
    attributes.push_back({"", name, type});
    if (!description.empty()) attributes.push_back({"", "", description});
  }
  if (!attributes.empty()) text += "\nattributes\n" + Table(attributes, "<<<");
  return {text, OperatorJson(op)};
}

}  // namespace

Report OpsCommand(const Arguments& args) {
  if (args.onnx_operators) return ListOnnx();
  return args.operator_name.empty() ? ListAll() : DescribeOne(DescribeOperator(args.operator_name));
}

}  // namespace requant::cli
