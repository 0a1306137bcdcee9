#include <algorithm>
#include <array>
#include <utility>

#include "core/dtype.h"
#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/files.h"
#include "format/checkpoint/gates.h"
#include "format/checkpoint/plugin_nodes.h"
#include "format/declared_shapes.h"
#include "format/file/input_file.h"
#include "format/file/json_limits.h"
#include "format/file/text.h"
#include "format/model_notes.h"
#include "format/params/params.h"
#include "format/symbol/float64.h"
#include "format/symbol/int8/stock_files.h"
#include "format/symbol/loops.h"
#include "format/symbol/recurrent.h"
#include "format/symbol/symbol_graph.h"
#include "graph/node_error.h"
#include "graph_pass/simplify/channels_first.h"
#include "requant/plugin/op.h"

namespace requant::mxnet {
namespace {

/// How the operators of a graph read a variable.
struct Uses {
  bool as_weight = false;
  bool as_codes = false;
};

std::vector<Uses> FindUses(const std::vector<Node>& nodes) {
  std::vector<Uses> uses(nodes.size());
  for (const Node& node : nodes) {
    if (node.op == nullptr) continue;
    const Names names = AtNode(node, [&] { return node.op->InputNames(node); });
    for (size_t input = 0; input < std::min(names.size(), node.inputs.size()); ++input) {
      Uses& use = uses[node.inputs[input].node];
      use.as_weight |= IsWeightSlot(names[input]);
      use.as_codes |= IsQuantizedOrOurs(node);
    }
  }
  return uses;
}

std::vector<std::string> ParamsCandidates(const std::string& symbol_path, bool is_stamped,
                                          const LoadOptions& options) {
  if (!options.params.empty()) return {options.params};
  if (is_stamped && IsFile(FirstEpochPath(symbol_path))) return {FirstEpochPath(symbol_path)};
  return FindParamsFiles(symbol_path);
}

ArraysByName ByVariable(std::vector<NamedTensor>&& stored, const std::string& path) {
  ArraysByName arrays;
  for (auto& [name, tensor] : stored) {
    if (name.empty()) {
      Fail("{}: its arrays have no names, so they fit no variable. Save them as a dict", path);
    }
    if (StartsWith(name, "arg:") || StartsWith(name, "aux:")) name.erase(0, 4);
    if (!arrays.emplace(name, std::move(tensor)).second) {
      Fail("{}: it holds two arrays for '{}'. Save it again with one", path, name);
    }
  }
  return arrays;
}

/// A checkpoint that was saved from an executor also has arrays for its data. Those go, for what is
/// named as MXNet names data, or else for the first variable if no input would be left.
void DropStoredData(const std::vector<Node>& nodes, const std::vector<Uses>& uses,
                    ArraysByName& arrays) {
  const auto is_marked = [](const Node& node) { return node.attrs.count(kInputMark) != 0; };
  if (std::any_of(nodes.begin(), nodes.end(), is_marked)) return;
  const Node* first = nullptr;
  bool has_input = false;
  bool has_layer = false;
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    has_layer = has_layer || uses[id].as_weight;
    if (!node.is_input() || uses[id].as_weight) continue;
    if (first == nullptr) first = &node;
    if (StartsWith(node.name, "data") && Trimmed(node.name, "0123456789") == "data")
      arrays.erase(node.name);
    has_input = has_input || arrays.count(node.name) == 0;
  }
  if (first != nullptr && has_layer && !has_input) arrays.erase(first->name);
}

/// Turns into parameters the variables that have an array or need one. Returns those that lack it.
Names BindParameters(std::vector<Node>& nodes, ArraysByName arrays, bool is_stamped,
                     const LoadOptions& options) {
  const std::vector<Uses> uses = FindUses(nodes);
  const bool is_quantized = std::any_of(nodes.begin(), nodes.end(), IsQuantizedOrOurs);
  for (const Node& node : nodes) {
    if (node.op != nullptr || arrays.count(node.name) > 0) continue;
    if (const std::optional<Tensor> gates = TakeGates(node.name, arrays))
      arrays[node.name] = *gates;
  }
  if (!is_stamped) DropStoredData(nodes, uses, arrays);
  Names missing;
  for (size_t id = 0; id < nodes.size(); ++id) {
    Node& node = nodes[id];
    if (node.op != nullptr) continue;
    const auto loaded_type = [&](DType stored) {
      if (stored == DType::kFloat64 && node.dtype != DType::kFloat32) return stored;
      const bool is_codes = uses[id].as_codes || (is_quantized && node.dtype == stored);
      return IsFloating(stored) || (uses[id].as_weight && !is_codes) ? DType::kFloat32 : stored;
    };
    const bool is_input = node.attrs.erase(kInputMark) != 0 || options.shapes.count(node.name) != 0;
    const bool is_declared = std::exchange(node.is_parameter, false);
    // Extracted, so that an array that is converted is freed before the next one.
    if (const auto array = arrays.extract(node.name)) {
      const Tensor value = array.mapped().As(loaded_type(array.mapped().dtype()));
      if (is_input) {
        node = Node::Input(node.name, value.dtype(), node.shape.value_or(value.shape()));
        node.default_value = value;
      } else {
        node = Node::Parameter(node.name, value);
      }
    } else if (!is_input && (uses[id].as_weight || is_declared || is_stamped)) {
      node.is_parameter = true;
      if (node.dtype) node.dtype = loaded_type(*node.dtype);
      missing.push_back(node.name);
    }
  }
  return missing;
}

void ReportMissing(const Names& missing, const std::string& symbol_path, const Names& candidates,
                   const LoadOptions& options) {
  const std::string names = QuoteList(missing, 4);
  if (candidates.size() > 1) {
    Fail(ErrorKind::kInvalidOption, "{}: its parameters could be in {}. Choose one with {}",
         symbol_path, QuoteList(candidates, 4), OptionName("LoadOptions::params"));
  }
  if (candidates.size() == 1) {
    Fail(ErrorKind::kInvalidFile,
         "{}: it has no array for {}, so it is not the parameter file of {}. Name the right one "
         "with {}",
         candidates[0], names, symbol_path, OptionName("LoadOptions::params"));
  }
  if (!options.allow_missing_params) {
    Fail(ErrorKind::kFileAccess,
         "{}: the parameter file with {} is missing. Put it at {}, or name it with {}", symbol_path,
         names, FirstEpochPath(symbol_path), OptionName("LoadOptions::params"));
  }
}

/// The paths name the two parts in messages. Parts that are not given are read from there.
Model Load(const std::string& symbol_path, const CheckpointBytes* bytes,
           const LoadOptions& options) {
  Symbol symbol;
  {
    const std::string text =
        bytes != nullptr ? std::string(bytes->symbol) : ReadJsonText(symbol_path);
    InFile(symbol_path, [&] {
      if (bytes != nullptr) CheckJsonLimits(text);
      symbol = ParseSymbol(text);
    });
  }
  const std::optional<Stamp> stamp = symbol.stamp;
  const bool numpy_shapes = symbol.numpy_shapes;
  const Names candidates = ParamsCandidates(symbol_path, stamp.has_value(), options);
  const bool has_params = candidates.size() == 1;
  const auto read_arrays = [&]() -> ArraysByName {
    if (!has_params) return {};
    const std::string& path = candidates[0];
    return ByVariable(bytes != nullptr ? ParseParams(bytes->params, path) : ReadParams(path), path);
  };

  // Only the plugin's nodes need the arrays before the symbol is known to be sound.
  const bool is_of_plugin = !stamp && HasPluginNodes(symbol);
  ArraysByName arrays = is_of_plugin ? read_arrays() : ArraysByName();
  std::string notes;
  ImportedSymbol imported = InFile(symbol_path, [&] {
    MarkQuantizedRnns(symbol);
    if (!stamp) symbol = Unfuse(symbol);
    if (is_of_plugin) symbol = InlinePluginNodes(symbol, arrays);
    notes = symbol.notes;
    if (!stamp) symbol = TranslateControlFlow(std::move(symbol), options);
    return ImportSymbol(std::move(symbol), {options.outputs, /*as_in_predictor=*/bytes != nullptr});
  });
  if (!is_of_plugin) arrays = read_arrays();
  if (has_params && stamp &&
      (bytes != nullptr ? Crc32(bytes->params) : Crc32OfFile(candidates[0])) !=
          stamp->params_crc32) {
    Fail(ErrorKind::kInvalidFile,
         "{}: by its checksum it is damaged, or was not saved with {}. Name the right file with "
         "{}, or save the model again",
         candidates[0], symbol_path, OptionName("LoadOptions::params"));
  }
  const Names missing = InFile(symbol_path, [&] {
    return BindParameters(imported.nodes, std::move(arrays), stamp.has_value(), options);
  });
  if (!missing.empty()) ReportMissing(missing, symbol_path, candidates, options);

  Graph graph = InFile(symbol_path, [&] {
    GraphBuilder builder;
    for (Node& node : imported.nodes) builder.Add(std::move(node));
    Graph built = std::move(builder).Finish(std::move(imported.outputs));
    if (!stamp) built = SettleFloat64(std::move(built));
    return WithChannelsFirst(SettleFirstStates(std::move(built), numpy_shapes));
  });
  Metadata metadata = InFile(symbol_path, [&] { return ApplyNotes(notes, options, graph); });
  InFile(has_params ? symbol_path + " with " + candidates[0] : symbol_path, [&] {
    SettleInputShapes(graph, bytes != nullptr ? LoadOptions().shapes : options.shapes);
    graph = RestoreInt8(std::move(graph), imported.int8_nodes);
    graph = QuantizeMarkedRnns(std::move(graph), imported.int8_nodes);
  });
  return {std::move(graph), std::move(metadata)};
}

}  // namespace

bool IsWeightSlot(const std::string& input) {
  constexpr std::array kSlots = {"weight",      "bias",       "gamma",      "beta",
                                 "moving_mean", "moving_var", "parameters", "min_weight",
                                 "max_weight",  "min_bias",   "max_bias"};
  return std::find(kSlots.begin(), kSlots.end(), input) != kSlots.end();
}

Model ReadCheckpoint(const std::string& symbol_path, const LoadOptions& options) {
  return Load(symbol_path, nullptr, options);
}

Graph ParseCheckpoint(const CheckpointBytes& bytes, LoadOptions options) {
  options.params = "the parameter file";
  return Load("the symbol", &bytes, options).graph();
}

}  // namespace requant::mxnet
