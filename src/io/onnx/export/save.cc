#include "io/onnx/export/save.h"

#include <set>

#include "graph_pass/passes.h"
#include "graph_pass/recurrent.h"
#include "io/input_file.h"
#include "io/onnx/export/exporter.h"
#include "io/onnx/writer.h"
#include "io/trial_shapes.h"

namespace requant::onnx {
namespace {

void RequireParameters(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.is_parameter && !node.is_constant()) {
      Fail("the parameter '{}' has no value. Load the model with its parameter file", node.name);
    }
  }
}

void RequireTranslations(const Graph& graph) {
  std::set<std::string> missing;
  for (const Node& node : graph.nodes) {
    if (node.op != nullptr && !HasFlag<FChoosesBranch>(node) && TranslatorOf(node) == nullptr) {
      missing.insert(node.op->name);
    }
  }
  if (missing.empty()) return;
  Fail(
      "there is no ONNX form of {}. Cut the model before them with --output, or save it as "
      "NAME-symbol.json",
      QuoteList({missing.begin(), missing.end()}, missing.size()));
}

}  // namespace

ModelProto ExportModel(const Graph& graph) {
  RequireParameters(graph);
  const Graph plain =
      WithImpliedInputShapes(SplitRnns(FoldConstants(SpellOut(DropIdentities(graph)))));
  RequireTranslations(plain);
  return {Exporter(plain).Run(), {{"", kWrittenOpset}}, {}};
}

std::vector<std::string> SaveModel(const Graph& graph, const std::string& path) {
  return WriteModel(InFile(path, [&] { return ExportModel(graph); }), path);
}

}  // namespace requant::onnx
