#include "io/mxnet/stock_operators.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "graph/inference.h"
#include "graph/node_error.h"
#include "io/mxnet/symbol_graph.h"
#include "io/text.h"
#include "io/trial_shapes.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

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
#include "io/mxnet/stock_operators.inc"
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
  if (known == kOperators.end()) return Format("has no operator '{}'", op);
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

void RequireStockCanRun(const Graph& graph) {
  const EdgeMap<DType> types = InferTypes(graph);
  const auto shapes = InferOpenShapes(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    // The writer has forms for some of our quantized operators, and refuses the others.
    const bool is_rewritten = IsQuantized(node) && StartsWith(node.op->name, "_requant_");
    std::optional<std::string> lack = is_rewritten ? std::nullopt : WhatStockLacks(node);
    for (Edge edge{id, 0}; !lack && edge.index < node.num_outputs; ++edge.index) {
      lack = WhatStockLacksFor(types[edge], shapes[edge]);
    }
    if (lack)
      throw NodeError(node,
                      Format("stock MXNet {}. Quantize this model for another target", *lack));
  }
}

}  // namespace requant::mxnet
