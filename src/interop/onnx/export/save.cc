#include "interop/onnx/export/save.h"

#include <algorithm>
#include <set>

#include "format/file/input_file.h"
#include "graph/forward.h"
#include "graph/inference/inference.h"
#include "graph/parameter_values.h"
#include "graph/rewrite.h"
#include "graph/subgraphs.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/recurrent.h"
#include "interop/onnx/export/exporter.h"
#include "interop/onnx/export/grouped.h"
#include "interop/onnx/export/opset.h"
#include "interop/onnx/export/qdq.h"
#include "interop/onnx/file/writer.h"
#include "interop/onnx/import/random_seeds.h"
#include "interop/sample_shapes.h"
#include "operator/quantization/grouped.h"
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

/// Gives inputs and outputs the 16-bit types that they had, by casts.
Graph WithNarrowBorders(const Graph& graph, const std::map<std::string, DType>& types) {
  if (types.empty()) return graph;
  const EdgeMap<DType> computed = InferTypes(graph);
  const auto narrow_type = [&](const std::string& name, Edge edge) {
    const auto found = types.find(name);
    return found != types.end() && computed[edge] == DType::kFloat32 ? std::optional(found->second)
                                                                     : std::nullopt;
  };
  const auto cast = [](const std::string& name, Edge edge, DType dtype) {
    return Node::Call("_requant_cast", name + "_cast", {{"dtype", ToString(dtype)}}, {edge});
  };
  Graph narrowed = graph;
  for (Output& output : narrowed.outputs) {
    const std::optional<DType> dtype = narrow_type(output.name, output.edge);
    if (!dtype) continue;
    narrowed.nodes.push_back(cast(output.name, output.edge, *dtype));
    output.edge = {narrowed.size() - 1, 0};
  }
  return Rewrite(narrowed, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    Node node = narrowed.nodes[id];
    // An input that is also an output needs neither cast.
    if (id >= graph.size()) {
      const Node& source = graph.producer(node.inputs[0]);
      if (!source.is_input() || node.name != source.name + "_cast") return std::nullopt;
      return rewriter.producer(rewriter.Map(node.inputs[0])).inputs;
    }
    const auto dtype = node.is_input() ? narrow_type(node.name, {id, 0}) : std::nullopt;
    if (!dtype) return std::nullopt;
    node.dtype = dtype;
    if (node.default_value.has_data()) node.default_value = node.default_value.As(*dtype);
    return rewriter.AddAll(cast(node.name, rewriter.Add(node), DType::kFloat32));
  });
}

/// Turns the parameters that the source lists as inputs into inputs with a default. Quantizing may
/// have scaled or replaced any of them.
Graph WithListedInputs(const Graph& graph, const Metadata& metadata) {
  const std::map<std::string, bool>& listed = metadata.listed_parameters;
  if (listed.empty() || metadata.target) return graph;
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    const auto found = node.is_constant() ? listed.find(node.name) : listed.end();
    if (found == listed.end()) return std::nullopt;
    Node transpose = Node::Call("transpose", node.name + "_transposed", {});
    const Tensor value = found->second ? Evaluate(transpose, {node.value})[0] : node.value;
    Node input = Node::Input(node.name, value.dtype(), value.shape());
    input.default_value = value;
    transpose.inputs = rewriter.AddAll(std::move(input));
    return found->second ? rewriter.AddAll(transpose) : transpose.inputs;
  });
}

/// ONNX's random operators take no seed as an input, so the one that reading added goes again.
void DropSeedInput(const Graph& graph, GraphProto& written) {
  const auto is_random = [&](int id) { return graph.nodes[id].Is("_requant_random"); };
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph.nodes[id].is_input() || graph.nodes[id].name != kSeedInput) continue;
    const Readers readers(graph);
    const std::vector<int>& reading = readers.of({id, 0});
    if (readers.IsOutput({id, 0}) || !std::all_of(reading.begin(), reading.end(), is_random))
      return;
    const auto drop = [](auto& list) {
      const auto is_seed = [](const auto& entry) { return entry.name == kSeedInput; };
      list.erase(std::remove_if(list.begin(), list.end(), is_seed), list.end());
    };
    drop(written.inputs);
    drop(written.initializers);
  }
}

void RequireTranslations(const Graph& graph) {
  std::set<std::string> missing;
  for (const Node& node : graph.nodes) {
    if (node.op != nullptr && !ControlFlowOf(node).is_argument && TranslatorOf(node) == nullptr) {
      missing.insert(node.op->name);
    }
  }
  if (missing.empty()) return;
  Fail(ErrorKind::kUnsupported,
       "there is no ONNX form of {}. Cut the model before them with {}, or save it as "
       "NAME-symbol.json",
       QuoteList({missing.begin(), missing.end()}, missing.size()),
       OptionName("LoadOptions::outputs"));
}

}  // namespace

ModelProto ExportModel(const Model& model) {
  const Graph& graph = model.graph();
  RequireParameterValues(graph);
  const Graph folded =
      SplitRnns(FoldConstants(SpellOut(DropIdentities(WithListedInputs(graph, model.metadata())))));
  const Graph plain = WithPortableForms(
      SpellAsQdq(WithBlockedWeightsAsRead(WithImpliedInputShapes(folded), model.metadata())));
  RequireTranslations(plain);
  const Graph typed = WithNarrowBorders(plain, model.metadata().narrow_types);
  ModelProto file{Exporter(typed).Run(), {}, model.metadata()};
  for (const Node& node : typed.nodes) {
    if (node.default_value.has_data())
      file.graph.initializers.push_back({node.name, node.default_value});
  }
  DropSeedInput(typed, file.graph);
  SettleOpset(file);
  return file;
}

std::vector<std::string> ExportWarnings(const Model& model) {
  const Graph& graph = model.graph();
  std::vector<std::string> warnings;
  const auto depends_on_target = [](const Node& node) {
    return IsQuantized(node) && !IsGrouped(node);
  };
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(), depends_on_target) &&
      model.metadata().target != Target::kOnnx) {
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

std::vector<std::string> SaveModel(const Model& model, const std::string& path) {
  return WriteModel(InFile(path,
                           [&] {
                             return WithErrorKind(ErrorKind::kUnsupported,
                                                  [&] { return ExportModel(model); });
                           }),
                    path);
}

}  // namespace requant::onnx
