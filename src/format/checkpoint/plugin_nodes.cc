#include "format/checkpoint/plugin_nodes.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "format/file/text.h"
#include "format/model_notes.h"
#include "format/symbol/symbol_graph.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "requant/plugin/parameter.h"
#include "requant/shards.h"

namespace requant::mxnet {
namespace {

/// On a parameter of a stored graph: the name that its value has in the arrays.
constexpr const char* kWeightKey = "weight";
constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::string_view kPrefixInMxnet = "requant_";
constexpr std::array<std::string_view, 4> kOwnPrefixes{"_contrib_", "_requant_", "_", ""};

[[noreturn]] void FailAsMismatched() {
  Fail("the stored model is not this node's. Load the parameters that were saved with the symbol");
}

std::string ToHex(const std::string& bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const char byte : bytes) {
    text += kHexDigits[static_cast<uint8_t>(byte) / 16];
    text += kHexDigits[static_cast<uint8_t>(byte) % 16];
  }
  return text;
}

/// The checksum in the bytes tells if a letter was no digit.
std::string FromHex(const std::string& text) {
  const auto digit = [](char letter) { return letter <= '9' ? letter - '0' : letter - 'a' + 10; };
  std::string bytes(text.size() / 2, '\0');
  for (size_t place = 0; place < bytes.size(); ++place) {
    bytes[place] = static_cast<char>(digit(text[2 * place]) * 16 + digit(text[2 * place + 1]));
  }
  return bytes;
}

std::string DigestOf(std::string_view bytes) {
  return Format("{:016x}", std::hash<std::string_view>()(bytes));
}

std::string_view BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.raw()), tensor.bytes()};
}

void AddArray(const std::map<std::string, Tensor>& weights, StoredModel& stored) {
  GraphBuilder builder;
  std::vector<Output> outputs;
  std::string keys;
  for (const auto& [key, value] : weights) {
    outputs.push_back({key, builder.Parameter(key, value)});
    keys += key;
  }
  stored.arrays[Format("requant_{}_weights", DigestOf(keys))] =
      ToBytes(Model(std::move(builder).Finish(std::move(outputs))));
}

bool HoldsModel(const SymbolNode& node) {
  return node.op == kPartOperator || node.op == kModelOperator;
}

/// Null unless the node calls one of our quantized operators, under its name in MXNet.
const Op* OwnOperatorOf(const SymbolNode& node) {
  if (!StartsWith(node.op, kPrefixInMxnet) || Op::Find(node.op) != nullptr) return nullptr;
  for (const std::string_view prefix : kOwnPrefixes) {
    const Op* op = Op::Find(Format("{}{}", prefix, node.op.substr(kPrefixInMxnet.size())));
    if (op != nullptr) return op;
  }
  return nullptr;
}

class Inliner {
 public:
  Inliner(const Symbol& symbol, ArraysByName& arrays) : symbol_(symbol), arrays_(arrays) {
    result_.mxnet_version = symbol.mxnet_version;
    result_.numpy_shapes = symbol.numpy_shapes;
    result_.int8_nodes = symbol.int8_nodes;
    for (const SymbolNode& node : symbol.nodes) {
      if (node.is_variable()) variables_.insert(node.name);
    }
  }

  Symbol Run() && {
    for (int id = 0; id < static_cast<int>(symbol_.nodes.size()); ++id) {
      const SymbolNode& node = symbol_.nodes[id];
      try {
        Add(id);
      } catch (const Error& error) {
        Fail(error.kind(), "node '{}' ({}): {}", node.name, node.op, error.what());
      }
    }
    Stamp& stamp = result_.stamp.emplace();
    for (const Edge head : symbol_.heads) {
      const SymbolNode& node = symbol_.nodes[head.node];
      stamp.output_names.push_back(NamesAResult(node) ? node.name + "_output" : "");
      result_.heads.push_back(Map(head));
    }
    if (metadata_) result_.notes = NotesOf({}, *metadata_);
    return std::move(result_);
  }

 private:
  /// MXNet names an output after its node, so the plugin ends a symbol with copies.
  bool NamesAResult(const SymbolNode& node) const {
    return node.op == "_copy" && node.inputs.size() == 1 &&
           HoldsModel(symbol_.nodes[node.inputs[0].node]);
  }

  Edge Map(Edge edge) const {
    const auto results = results_.find(edge.node);
    if (results == results_.end()) return {new_ids_.at(edge.node), edge.index};
    if (static_cast<size_t>(edge.index) >= results->second.size()) FailAsMismatched();
    return results->second[edge.index];
  }

  void Add(int id) {
    const SymbolNode& source = symbol_.nodes[id];
    if (HoldsModel(source)) {
      results_[id] = AddModel(source);
    } else if (NamesAResult(source)) {
      results_[id] = std::vector{Map(source.inputs[0])};
    } else {
      SymbolNode node = source;
      for (Edge& input : node.inputs) input = Map(input);
      if (const Op* op = OwnOperatorOf(node)) node.op = op->name;
      new_ids_[id] = result_.Add(std::move(node)).node;
    }
  }

  Model ModelOf(const SymbolNode& node, const PluginInputs& inputs) const {
    std::vector<std::string_view> stored;
    for (size_t input = inputs.first_array; input < node.inputs.size(); ++input) {
      const std::string& name = symbol_.nodes[node.inputs[input].node].name;
      const auto array = arrays_.find(name);
      if (array == arrays_.end()) {
        Fail("the array '{}' with its weights is missing. Name the parameter file with {}", name,
             OptionName("LoadOptions::params"));
      }
      stored.push_back(BytesOf(array->second));
    }
    const auto graph = node.attrs.find(kGraphAttribute);
    return RestoreModel(graph != node.attrs.end() ? graph->second : "", stored);
  }

  std::vector<Edge> AddModel(const SymbolNode& holder) {
    const PluginInputs inputs(holder.attrs, holder.inputs.size());
    const Model model = ModelOf(holder, inputs);
    if (!metadata_) metadata_ = model.metadata();
    const std::set<std::string>& equalized = model.metadata().equalized_nodes;
    metadata_->equalized_nodes.insert(equalized.begin(), equalized.end());

    const std::vector<TensorInfo> model_inputs = model.inputs();
    inputs.RequireFit(model_inputs.size());
    std::map<std::string, Edge> fed;
    for (size_t index = 0; index < model_inputs.size(); ++index) {
      fed[model_inputs[index].name] = Map(holder.inputs[inputs.feeds[index]]);
    }
    ExportedGraph inner = ExportGraph(model.graph());
    ArraysByName values;
    for (const auto& [name, value] : inner.arrays) values[name.substr(name.find(':') + 1)] = value;

    std::vector<Edge> firsts;
    const auto outer = [&](Edge edge) {
      return Edge{firsts[edge.node].node, firsts[edge.node].index + edge.index};
    };
    for (SymbolNode& node : inner.symbol.nodes) {
      if (node.is_variable() && fed.count(node.name) > 0) {
        firsts.push_back(fed[node.name]);
        DeclareLike(node, result_.nodes[firsts.back().node]);
        continue;
      }
      if (node.is_variable()) {
        const auto value = values.find(node.name);
        while (!variables_.insert(node.name).second) node.name += '_';
        if (value != values.end()) arrays_[node.name] = value->second;
      }
      std::transform(node.inputs.begin(), node.inputs.end(), node.inputs.begin(), outer);
      firsts.push_back(result_.Add(std::move(node)));
    }
    std::vector<Edge>& heads = inner.symbol.heads;
    std::transform(heads.begin(), heads.end(), heads.begin(), outer);
    return heads;
  }

  /// Quantizing has noted the type and shape that an input had.
  static void DeclareLike(const SymbolNode& input, SymbolNode& source) {
    for (const char* key : {"__dtype__", "__shape__"}) {
      const auto declared = input.attrs.find(key);
      if (source.is_variable() && declared != input.attrs.end()) source.attrs.insert(*declared);
    }
  }

  const Symbol& symbol_;
  ArraysByName& arrays_;
  Symbol result_;
  std::set<std::string> variables_;
  std::map<int, int> new_ids_;
  std::map<int, std::vector<Edge>> results_;  ///< Of the nodes that are gone.
  std::optional<Metadata> metadata_;
};

}  // namespace

StoredModel StoreModel(const Model& model, const std::function<bool(const Node&)>& is_weight,
                       bool has_array_for_each_weight) {
  Graph graph = model.graph();
  std::map<std::string, Tensor> weights;
  for (Node& node : graph.nodes) {
    if (!node.is_constant() || !is_weight(node)) continue;
    const Tensor value = std::exchange(node.value, {});
    const std::string key =
        Format("{}{}{}", DigestOf(BytesOf(value)), value.dtype(), value.shape());
    node.attrs[kWeightKey] = key;
    weights[key] = value;
  }
  StoredModel stored{ToHex(ToBytes(Model(std::move(graph), model.metadata()))), {}};
  if (has_array_for_each_weight) {
    for (const auto& weight : weights) AddArray({weight}, stored);
  } else if (!weights.empty()) {
    AddArray(weights, stored);
  }
  return stored;
}

Model ModelWithoutWeights(const std::string& graph) { return ModelFromBytes(FromHex(graph)); }

Model RestoreModel(const std::string& graph, const std::vector<std::string_view>& arrays) {
  if (graph.empty()) {
    if (arrays.size() != 1) FailAsMismatched();
    return ModelFromBytes(arrays[0]);
  }
  ArraysByName weights;
  for (const std::string_view array : arrays) {
    const Model stored = ModelFromBytes(array);
    for (const Node& node : stored.graph().nodes) weights[node.name] = node.value;
  }
  const Model outline = ModelWithoutWeights(graph);
  Graph whole = outline.graph();
  for (Node& node : whole.nodes) {
    if (!node.is_parameter || node.is_constant()) continue;
    const auto key = node.attrs.extract(kWeightKey);
    const Tensor& value = weights[key ? key.mapped() : ""];
    if (!value.has_data() || node.dtype != value.dtype() || node.shape != value.shape()) {
      FailAsMismatched();
    }
    node.value = value;
  }
  return {std::move(whole), outline.metadata()};
}

PluginInputs::PluginInputs(const Attrs& attrs, size_t count) {
  const auto text = [&](const char* key) {
    const auto found = attrs.find(key);
    return found != attrs.end() ? found->second : "";
  };
  const size_t arrays = ParseNumber<size_t>(text(kArraysAttribute)).value_or(0);
  OptionalInts places;
  if (arrays > count || !ParseField(text(kFeedsAttribute), places)) FailAsMismatched();
  first_array = count - arrays;
  for (const std::optional<int64_t>& place : places) {
    feeds.push_back(static_cast<size_t>(place.value_or(-1)));
    if (feeds.back() >= first_array) FailAsMismatched();
  }
}

void PluginInputs::RequireFit(size_t model_inputs) const {
  if (model_inputs != feeds.size()) FailAsMismatched();
}

std::string NameInMxnet(const std::string& op) {
  const auto prefix = std::find_if(kOwnPrefixes.begin(), kOwnPrefixes.end(),
                                   [&](std::string_view start) { return StartsWith(op, start); });
  return Format("{}{}", kPrefixInMxnet, op.substr(prefix->size()));
}

bool HasPluginNodes(const Symbol& symbol) {
  return std::any_of(symbol.nodes.begin(), symbol.nodes.end(), [](const SymbolNode& node) {
    return HoldsModel(node) || OwnOperatorOf(node) != nullptr;
  });
}

Symbol InlinePluginNodes(const Symbol& symbol, ArraysByName& arrays) {
  return Inliner(symbol, arrays).Run();
}

}  // namespace requant::mxnet
