#include "format/symbol/stock_operators.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "format/file/text.h"
#include "format/symbol/symbol_graph.h"
#include "graph/inference/inference.h"
#include "graph/node_error.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

struct StockAttribute {
  bool is_required = false;
  std::string choices;  ///< As in "|a|b|". Empty if any value will do.
};
using StockAttributes = std::map<std::string, StockAttribute>;

std::map<std::string, StockAttributes> ParseStockOperators() {
  std::map<std::string, StockAttributes> operators;
  for (const char* line : {
#include "format/symbol/stock_operators.inc"
       }) {
    std::istringstream words(line);
    std::string word;
    words >> word;
    StockAttributes& attributes = operators[word];
    while (words >> word) {
      const size_t equals = word.find('=');
      attributes[std::string(Trimmed(word.substr(0, equals), "!"))] = {
          word[0] == '!', equals == std::string::npos ? "" : "|" + word.substr(equals + 1) + "|"};
    }
  }
  return operators;
}

std::optional<std::string> WhatStockLacksIn(const std::string& op, const Attrs& attrs) {
  static const std::map<std::string, StockAttributes> kOperators = ParseStockOperators();
  const auto known = kOperators.find(op);
  if (known == kOperators.end()) return "has no such operator";
  for (const auto& [key, value] : attrs) {
    if (StartsWith(key, "__")) continue;
    const auto attribute = known->second.find(key);
    if (attribute == known->second.end()) return Format("has no attribute '{}'", key);
    const std::string& choices = attribute->second.choices;
    if (!choices.empty() && choices.find("|" + value + "|") == std::string::npos) {
      return Format("has no {}={}", key, value);
    }
  }
  for (const auto& [key, attribute] : known->second) {
    if (attribute.is_required && attrs.count(key) == 0)
      return Format("needs the attribute '{}'", key);
  }
  return std::nullopt;
}

std::optional<std::string> WhatStockLacksFor(DType dtype, const std::optional<Shape>& shape) {
  if (dtype > DType::kBool || dtype == DType::kFloat64) return Format("cannot take {} here", dtype);
  if (shape && (shape->rank() == 0 || std::count(shape->begin(), shape->end(), 0) > 0)) {
    return Format("has no tensors of shape {}", *shape);
  }
  return std::nullopt;
}

/// In lower case, and empty if the node lacks it.
std::string LowercaseAttribute(const Node& node, const char* key) {
  const auto found = node.attrs.find(key);
  return found != node.attrs.end() ? Lowercase(found->second) : "";
}

bool IsGlobalPooling(const Node& node) {
  const std::string global = LowercaseAttribute(node, "global_pool");
  return (node.Is("Pooling") || node.Is("_contrib_quantized_pooling")) &&
         (global == "true" || global == "1");
}

[[noreturn]] void RefuseForStock(const Node& node, const std::string& lack) {
  throw NodeError(node, Format("stock MXNet {}. Quantize this model for another target", lack),
                  ErrorKind::kUnsupported);
}

/// What it parses, but then cannot compute. `rank` is that of the data, or 0 if it is unknown.
const char* StockKernelLimit(const Graph& graph, const Node& node, int rank) {
  const auto text = [&](const char* key) { return LowercaseAttribute(node, key); };
  const auto list = [&](const char* key) {
    Shape values;
    return ParseField(text(key), values) ? values : Shape();
  };
  const auto is_negative = [](int64_t value) { return value < 0; };
  if (rank > 6) return "takes at most six axes";
  if (node.Is("Pooling")) {
    if (ParseNumber<int>(text("p_value")) > 3) return "has no p_value above 3";
  } else if (node.Is("Pad")) {
    OptionalInts widths;
    ParseField(text("pad_width"), widths);
    const bool fits = (widths.size() == 8 || widths.size() == 10) &&
                      std::count(widths.begin(), widths.begin() + 4, 0) == 4 &&
                      *std::min_element(widths.begin(), widths.end()) >= 0;
    if (!fits) return "pads only outwards, and only the spatial axes of images and volumes";
  } else if (node.Is("LeakyReLU") && node.inputs.size() > 1) {
    if (rank > 2 && graph.producer(node.inputs[1]).value.shape().rank() > 1)
      return "has only one slope for each channel";
  } else if (node.Is("SequenceReverse")) {
    if (ParseNumber<int>(text("axis")).value_or(0) != 0) return "reverses sequences only on axis 0";
  } else if (node.Is("tile")) {
    const Shape copies = list("reps");
    if (copies.rank() - std::count(copies.begin(), copies.end(), 1) > 2)
      return "tiles at most two axes";
  } else if (node.Is("take") && text("mode") == "raise" &&
             graph.producer(node.inputs[1]).is_constant()) {
    const std::vector<int64_t> indices = graph.producer(node.inputs[1]).value.ToVector<int64_t>();
    if (std::any_of(indices.begin(), indices.end(), is_negative)) return "takes no negative index";
  }
  return nullptr;
}

}  // namespace

std::optional<std::string> WhatStockLacks(const Node& node) {
  if (node.op == nullptr) return std::nullopt;
  if (IsQuantizedOrOurs(node) && !StartsWith(node.op->name, "_requant_")) {
    Attrs attrs = node.attrs;
    attrs.erase("out_type");
    attrs.erase("min_calib_range");
    attrs.erase("max_calib_range");
    if (node.Is("_contrib_quantized_pooling")) return WhatStockLacksIn("Pooling", attrs);
    return node.Is("_contrib_quantized_conv") ? WhatStockLacksIn("Convolution", attrs)
                                              : std::nullopt;
  }
  // An operator without parameters lets any attribute pass, there as here.
  return WhatStockLacksIn(node.op->name, node.params.empty() ? Attrs() : node.attrs);
}

Graph WithRequiredAttributes(Graph graph) {
  static const std::map<std::string, Attrs> kDefaults{
      {"Pad", {{"mode", "constant"}}},
      {"UpSampling", {{"num_args", "1"}}},
      {"_arange", {{"start", "0"}}},
      {"_full", {{"value", "0"}}},
      {"clip", {{"a_min", "-inf"}, {"a_max", "inf"}}}};
  std::optional<EdgeMap<std::optional<Shape>>> shapes;
  for (Node& node : graph.nodes) {
    if (node.op == nullptr) continue;
    if (const auto defaults = kDefaults.find(node.op->name); defaults != kDefaults.end()) {
      for (const auto& [key, value] : defaults->second) {
        std::string& given = node.attrs[key];
        if (given.empty() || given == "None") given = value;
      }
    } else if (IsGlobalPooling(node)) {
      // It takes the number of axes from the kernel, and two if there is none.
      if (!shapes) shapes = InferOpenShapes(graph);
      const int rank = (*shapes)[node.inputs[0]].value_or(Shape()).rank();
      Shape kernel;
      ParseField(LowercaseAttribute(node, "kernel"), kernel);
      if (rank < 3 || rank - 2 == (kernel.rank() > 0 ? kernel.rank() : 2)) continue;
      node.attrs["kernel"] = FieldText(Shape::Filled(rank - 2, 1));
      node.attrs.erase("stride");
      node.attrs.erase("pad");
    }
  }
  return graph;
}

void RequireStockHasOperators(const Graph& graph) {
  const Graph complete = WithRequiredAttributes(graph);
  for (const Node& node : complete.nodes) {
    const bool may_be_replaced =
        IsQuantized(node) || AttrOf<FWeights>(node) != nullptr || ClampOf(node) || IsAdd(node);
    if (may_be_replaced) continue;
    if (const auto lack = WhatStockLacks(node)) RefuseForStock(node, *lack);
  }
}

void RequireStockCanRun(const Graph& graph) {
  const EdgeMap<DType> types = InferTypes(graph);
  const auto shapes = InferOpenShapes(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    // The writer has forms for some of our quantized operators, and refuses the others.
    const bool is_rewritten = IsQuantized(node) && StartsWith(node.op->name, "_requant_");
    std::optional<std::string> lack = is_rewritten ? std::nullopt : WhatStockLacks(node);
    if (!lack && !node.inputs.empty()) {
      const int rank = shapes[node.inputs[0]].value_or(Shape()).rank();
      if (const char* limit = StockKernelLimit(graph, node, rank)) lack = limit;
    }
    for (Edge edge{id, 0}; !lack && edge.index < node.num_outputs; ++edge.index) {
      lack = WhatStockLacksFor(types[edge], shapes[edge]);
    }
    if (lack) RefuseForStock(node, *lack);
  }
}

}  // namespace requant::mxnet
