#include "io/onnx/export/save.h"

#include <algorithm>
#include <set>

#include "graph/parameter_values.h"
#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "graph_pass/recurrent.h"
#include "io/input_file.h"
#include "io/onnx/export/exporter.h"
#include "io/onnx/export/qdq.h"
#include "io/onnx/writer.h"
#include "io/sample_shapes.h"
#include "io/target_mark.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/op_attrs.h"

namespace requant::onnx {
namespace {

Graph WithPortableForms(const Graph& graph) {
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    const auto* spell = AttrOf<FPortableForm>(node);
    if (spell == nullptr) return std::nullopt;
    return (*spell)(rewriter, node, rewriter.Map(node.inputs));
  });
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
  RequireParameterValues(graph);
  const Graph folded = SplitRnns(FoldConstants(SpellOut(DropIdentities(graph))));
  const Graph plain = WithPortableForms(SpellAsQdq(WithImpliedInputShapes(folded)));
  RequireTranslations(plain);
  return {Exporter(plain).Run(), {{"", kWrittenOpset}}, {}};
}

std::vector<std::string> ExportWarnings(const Graph& graph) {
  std::vector<std::string> warnings;
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), IsQuantized) &&
      !WasQuantizedFor(graph, Target::kOnnx)) {
    warnings.emplace_back(
        "the model was not quantized for the target 'onnx', so other runtimes may not fuse "
        "it into integer kernels, or may saturate on AVX2. To be sure, quantize the float model "
        "for that target");
  }
  const Graph shaped = WithImpliedInputShapes(graph);
  if (std::any_of(shaped.nodes.begin(), shaped.nodes.end(),
                  [](const Node& node) { return node.is_input() && !node.shape; })) {
    warnings.push_back("an input's rank is unknown, and ONNX's checker insists on it. " +
                       AskForShapes(shaped));
  }
  return warnings;
}

std::vector<std::string> SaveModel(const Graph& graph, const std::string& path) {
  return WriteModel(InFile(path, [&] { return ExportModel(graph); }), path);
}

}  // namespace requant::onnx
