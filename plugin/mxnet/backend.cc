#include "backend.h"

#include <algorithm>
#include <cstdio>
#include <set>
#include <sstream>
#include <utility>

#include "format/checkpoint/checkpoint.h"
#include "format/checkpoint/plugin_nodes.h"
#include "format/file/text.h"
#include "format/symbol/symbol_graph.h"
#include "graph/inference/tensor_facts.h"
#include "operators.h"
#include "quantize/statistics/statistics.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"
#include "requant/quantize.h"
#include "requant/shards.h"
#include "roles.h"

namespace requant::mxnet {
namespace {

constexpr int64_t kMxnetVersion = 10901;

struct Options {
  QuantizeOptions quantize;
  std::optional<Names> data_names;
};

/// MXNet passes options as Python prints them: "a,b" or "['a', 'b']".
Names ParseNames(const std::string& text) {
  Names names;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    const std::string_view name = Trimmed(item, "[](){}'\" ");
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

Options ParseOptions(const Attrs& given) {
  Options options;
  QuantizeOptions& quantize = options.quantize;
  if (given.count("calibration") == 0) quantize.method = CalibrationMethod::kNone;
  for (const auto& [key, value] : given) {
    if (key == "calibration" && HasEnding(value, ".json")) {
      quantize.ranges = LoadRanges(value);
    } else if (key == "calibration") {
      quantize.statistics = Calibration::Load(value);
    } else if (key == "method") {
      quantize.method = ParseCalibrationMethod(value);
    } else if (key == "mode") {
      quantize.mode = ParseQuantizeMode(value);
    } else if (key == "exclude") {
      quantize.exclude = ParseNames(value);
    } else if (key == "exclude_ops") {
      quantize.exclude_ops = ParseNames(value);
    } else if (key == "data_names") {
      options.data_names = ParseNames(value);
    } else if (key == "threads") {
      quantize.threads = ParseThreads(value);
    } else if (key != "dedup_subgraph") {  // MXNet's own, for its partitioners.
      Fail(
          "the option '{}' is unknown. There are calibration, method, mode, exclude, exclude_ops, "
          "data_names and threads",
          key);
    }
  }
  return options;
}

void Warn(const std::string& text) { std::fprintf(stderr, "requant: warning: %s\n", text.c_str()); }

/// The arguments may include the data, as Gluon's do. To feed an array is always right, and to take
/// it as a parameter freezes it.
Arrays FindParameters(const Symbol& symbol, const Request& request, const Options& options) {
  std::set<std::string> learned;
  for (const SymbolNode& node : symbol.nodes) {
    if (node.is_variable() && node.attrs.count("__lr_mult__") > 0) learned.insert(node.name);
    const Op* op = Op::Find(node.op);
    const Names slots = op != nullptr ? op->Info().inputs : Names();
    for (size_t input = 0; input < std::min(slots.size(), node.inputs.size()); ++input) {
      const std::string& name = symbol.nodes[node.inputs[input].node].name;
      if (IsWeightSlot(slots[input]) && !StartsWith(name, "data")) learned.insert(name);
    }
  }
  for (const std::string& name : options.data_names.value_or(Names())) {
    const auto has_name = [&](const SymbolNode& node) {
      return node.is_variable() && node.name == name;
    };
    if (std::none_of(symbol.nodes.begin(), symbol.nodes.end(), has_name)) {
      Fail("data_names has '{}', which is no variable of the symbol. Check its spelling", name);
    }
  }
  Names guessed;
  const auto is_parameter = [&](const std::string& name) {
    if (const auto& data = options.data_names)
      return std::count(data->begin(), data->end(), name) == 0;
    if (const auto& seen = options.quantize.statistics)
      return seen->statistics().inputs.count(name) == 0;
    if (learned.count(name) > 0) return true;
    const bool sounds_learned = EndsWith(name, "weight") || EndsWith(name, "bias");
    if (sounds_learned) guessed.push_back(name);
    return sounds_learned;
  };
  Arrays parameters = request.aux;
  for (const auto& [name, array] : request.args) {
    if (is_parameter(name)) parameters.emplace(name, array);
  }
  if (!guessed.empty()) {
    Warn(Format("{} taken as parameters by name alone. If one is data, list the data in data_names",
                QuoteList(guessed)));
  }
  return parameters;
}

/// A part as MXNet sees it, to infer shapes and types. Zeros stand in for the parameters.
class Outline {
 public:
  Outline(const Partition& partition, int part) : partition_(partition), part_(part) {
    symbol.mxnet_version = kMxnetVersion;
    for (const Edge result : partition.results.at(part)) symbol.heads.push_back(Visit(result));
  }

  Symbol symbol;
  /// What feeds its variables, in the order in which MXNet's depth-first walk meets them.
  std::vector<Edge> inputs;

 private:
  Edge Visit(Edge edge) {
    const int part = partition_.part_of[edge.node];
    const bool is_inside = part == part_ || part == Partition::kConstant;
    const Edge key = is_inside ? Edge{edge.node, 0} : edge;
    if (ids_.count(key) == 0) {
      SymbolNode node = is_inside ? Inner(edge.node) : Variable(edge);
      ids_[key] = symbol.Add(std::move(node)).node;
    }
    return {ids_[key], is_inside ? edge.index : 0};
  }

  SymbolNode Inner(int id) {
    SymbolNode node = partition_.symbol.nodes[id];
    for (Edge& input : node.inputs) input = Visit(input);
    if (!node.is_variable()) return node;
    const Tensor& value = partition_.parameters.at(node.name);
    return {"_zeros",
            node.name,
            {{"shape", FieldText(value.shape())}, {"dtype", ToString(value.dtype())}},
            {}};
  }

  SymbolNode Variable(Edge source) {
    inputs.push_back(source);
    return {SymbolNode::kVariable, Format("input{}", inputs.size()), {}, {}};
  }

  const Partition& partition_;
  int part_;
  std::map<Edge, int> ids_;
};

/// A stored graph keeps what shapes may depend on, which is small.
bool IsWeight(const Node& parameter) {
  return parameter.dtype == DType::kInt8 || !IsWorthComputing(parameter.value.shape());
}

/// What was folded may depend on a bucket's length, and the buckets are to have the same arrays.
bool IsWeightOfAllBuckets(const Node& parameter) {
  constexpr size_t kMostBytesInSymbol = size_t{1} << 20;
  const bool was_folded = parameter.name.find("_output") != std::string::npos;
  return was_folded ? parameter.value.bytes() > kMostBytesInSymbol : IsWeight(parameter);
}

/// Adds a node that holds a model, and returns its first output.
Edge AddHolder(SymbolNode node, StoredModel stored, const OptionalInts& feeds, int threads,
               Reply& reply) {
  node.attrs.insert({{kGraphAttribute, std::move(stored.graph)},
                     {kFeedsAttribute, FieldText(feeds)},
                     {kArraysAttribute, std::to_string(stored.arrays.size())},
                     {kThreadsAttribute, std::to_string(threads)}});
  std::vector<SymbolNode>& nodes = reply.symbol.nodes;
  for (auto& array : stored.arrays) {
    const std::string& name = array.first;
    const Shape shape{static_cast<int64_t>(array.second.size())};
    if (reply.arrays.try_emplace(name, std::move(array.second)).second) {
      nodes.push_back(
          ExportVariable(Node::Parameter(name, Tensor::View(nullptr, DType::kUint8, shape))));
    }
    const auto variable = std::find_if(nodes.rbegin(), nodes.rend(),
                                       [&](const SymbolNode& other) { return other.name == name; });
    node.inputs.push_back({static_cast<int>(nodes.rend() - variable) - 1, 0});
  }
  return reply.symbol.Add(std::move(node));
}

/// Adds the node for a part, and returns its first output. Its inputs are still the old tensors.
Edge AddPart(const Partition& partition, int part, const Model& model, int threads, Reply& reply) {
  const Outline outline(partition, part);
  OptionalInts feeds;
  for (const TensorInfo& input : model.inputs()) {
    const auto place =
        std::find(outline.inputs.begin(), outline.inputs.end(), partition.sources.at(input.name));
    feeds.emplace_back(place - outline.inputs.begin());
  }
  // With first states, a bucket of one step needs only some of the weights of the others.
  const std::vector<SymbolNode>& nodes = partition.symbol.nodes;
  const bool has_first_states = std::any_of(
      nodes.begin(), nodes.end(), [](const SymbolNode& node) { return node.op == "_zeros"; });
  const std::string name = "requant_" + nodes[partition.results.at(part)[0].node].name;
  return AddHolder({kPartOperator, name, {}, outline.inputs, {outline.symbol}},
                   StoreModel(model, IsWeightOfAllBuckets, has_first_states), feeds, threads,
                   reply);
}

/// Takes the shape and the type of an input only as far as MXNet can hold to them.
SymbolNode VariableFor(const TensorInfo& input) {
  const bool is_fixed = input.shape && input.shape->rank() > 0 && !input.shape->has_open_extent();
  SymbolNode variable = ExportVariable(
      Node::Input(input.name, input.dtype <= DType::kBool ? input.dtype : std::nullopt,
                  is_fixed ? input.shape : std::nullopt));
  variable.attrs.erase(kInputMark);
  return variable;
}

Partition PartitionOf(const Request& request, const Options& options) {
  if (request.args.empty()) {
    Fail(
        "the weights are needed to quantize them. Give optimize_for the parameters, as args and "
        "aux");
  }
  Symbol symbol = ParseSymbol(request.symbol);
  symbol.mxnet_version = kMxnetVersion;
  Arrays parameters = FindParameters(symbol, request, options);
  return MakePartition(std::move(symbol), std::move(parameters));
}

void RequireStatisticsOf(const Model& model, const Calibration& statistics) try {
  statistics.RequireOf(model);
} catch (const Error& error) {
  Fail("{}. For the buckets of one model, use requant.mxnet.calibrate_buckets", error.what());
}

constexpr const char* kNoLayer = "the symbol has no float32 layer that requant can run in int8";

}  // namespace

Reply QuantizeParts(const Request& request) {
  Options options = ParseOptions(request.options);
  const Partition partition = PartitionOf(request, options);
  Reply reply{partition.symbol, {}};
  if (partition.results.empty()) {
    if (options.quantize.statistics) Fail("{}. Are the statistics those of this model?", kNoLayer);
    Warn(kNoLayer);
    return reply;
  }
  const Model floats(partition.graph);
  if (options.quantize.statistics) RequireStatisticsOf(floats, *options.quantize.statistics);
  options.quantize.ranges = ByTensor(options.quantize.ranges, partition);
  const QuantizeResult int8 = Quantize(floats, nullptr, options.quantize);
  std::for_each(int8.warnings.begin(), int8.warnings.end(), Warn);

  std::map<Edge, Edge> replacements;
  auto output = int8.model.graph().outputs.begin();
  for (const auto& [part, results] : partition.results) {
    const auto first = std::exchange(output, output + static_cast<ptrdiff_t>(results.size()));
    const Model model(NeededFor(int8.model.graph(), {first, output}), int8.model.metadata());
    Edge replacement = AddPart(partition, part, model, options.quantize.threads, reply);
    for (const Edge result : results) {
      replacements[result] = replacement;
      ++replacement.index;
    }
  }
  // MXNet reads nodes in any order, and drops those that no head needs.
  for (SymbolNode& node : reply.symbol.nodes) {
    for (Edge& input : node.inputs) {
      if (replacements.count(input) > 0) input = replacements[input];
    }
  }
  for (Edge& head : reply.symbol.heads) {
    if (replacements.count(head) == 0) continue;
    // MXNet names an output for its node, so a copy takes the old node's name.
    std::string name = partition.symbol.nodes[head.node].name;
    if (head.index > 0) name += std::to_string(head.index);
    head = reply.symbol.Add({"_copy", name, {}, {replacements[head]}});
  }
  return reply;
}

Reply WrapModel(const Request& request) {
  if (request.args.size() != 1) Fail("this pass takes one array, which holds a model");
  const Tensor& bytes = request.args.begin()->second;
  const Model model = ModelFromBytes({static_cast<const char*>(bytes.raw()), bytes.bytes()});
  const std::vector<Output>& outputs = model.graph().outputs;
  Reply reply;
  reply.symbol.mxnet_version = kMxnetVersion;
  SymbolNode node{
      kModelOperator, "requant_model", {{kOutputsAttribute, std::to_string(outputs.size())}}, {}};
  OptionalInts feeds;
  for (const TensorInfo& input : model.inputs()) {
    feeds.emplace_back(node.inputs.size());
    node.inputs.push_back(reply.symbol.Add(VariableFor(input)));
  }
  Edge result = AddHolder(std::move(node), StoreModel(model, IsWeight, false), feeds,
                          ParseOptions(request.options).quantize.threads, reply);
  for (const Output& output : outputs) {
    reply.symbol.heads.push_back(
        reply.symbol.Add({"_copy", WithoutEnd(output.name, "_output"), {}, {result}}));
    ++result.index;
  }
  return reply;
}

Reply ExposeParts(const Request& request) {
  const Partition partition = PartitionOf(request, ParseOptions(request.options));
  Reply reply{partition.symbol, {}};
  if (partition.results.empty()) return reply;
  const Model model(partition.graph);
  reply.arrays["requant_float_model"] = ToBytes(model);
  std::string& tensors = reply.arrays["requant_tensors"];
  for (const auto& [tensor, role] : RolesOf(partition)) {
    tensors.append(tensor).append(1, '\0').append(role).append(1, '\0');
  }
  std::vector<Edge> borders;
  for (const TensorInfo& input : model.inputs())
    borders.push_back(partition.sources.at(input.name));
  for (const auto& [part, results] : partition.results) {
    borders.insert(borders.end(), results.begin(), results.end());
  }
  reply.symbol.heads.insert(reply.symbol.heads.begin(), borders.begin(), borders.end());
  return reply;
}

}  // namespace requant::mxnet
