#pragma once

// How a node of the plugin for MXNet holds a model. The graph is an attribute, and the weights are
// the node's last inputs, so that symbols with the same weights can share their arrays.

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "format/checkpoint/checkpoint.h"
#include "format/symbol/symbol.h"

namespace requant::mxnet {

/// Stands for float nodes of a symbol. It keeps them as a subgraph, on which MXNet infers shapes.
constexpr const char* kPartOperator = "_requant_part";
/// Stands for a model that was made outside MXNet. requant infers its shapes.
constexpr const char* kModelOperator = "_requant_model";

/// The attributes of both. The graph is ToBytes of the model without its weights, in hexadecimal.
/// A node that lacks it has the whole model in its one array.
constexpr const char* kGraphAttribute = "graph";
/// For each input of the model, which of the node's it is.
constexpr const char* kFeedsAttribute = "feeds";
/// How many arrays there are. MXNet reads this too.
constexpr const char* kArraysAttribute = "__ext_extra_inputs__";

struct StoredModel {
  std::string graph;
  /// Each is ToBytes of some weights. Its name follows from their values alone.
  std::map<std::string, std::string> arrays;
};

StoredModel StoreModel(const Model& model, const std::function<bool(const Node&)>& is_weight,
                       bool has_array_for_each_weight);

/// The weights have their types and shapes, but no values.
Model ModelWithoutWeights(const std::string& graph);

/// `graph` is empty for a node without that attribute.
Model RestoreModel(const std::string& graph, const std::vector<std::string_view>& arrays);

/// What the attributes say of a node with so many inputs.
struct PluginInputs {
  PluginInputs(const Attrs& attrs, size_t count);

  /// Throws unless the model has as many inputs as the node feeds.
  void RequireFit(size_t model_inputs) const;

  std::vector<size_t> feeds;
  size_t first_array = 0;
};

/// The name under which MXNet gets one of our quantized operators.
std::string NameInMxnet(const std::string& op);

bool HasPluginNodes(const Symbol& symbol);

/// Puts each stored model in the place of its node, and its parameters into `arrays`. The result
/// has a stamp without a checksum, for the names of its outputs.
Symbol InlinePluginNodes(const Symbol& symbol, ArraysByName& arrays);

}  // namespace requant::mxnet
