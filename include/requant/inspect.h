#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "requant/model.h"
#include "requant/recipe.h"

namespace requant {

struct ModelSummary {
  /// How many nodes use each operator.
  std::map<std::string, int64_t> operators;
  /// The names of the layers with weights: convolutions and matrix products.
  std::vector<std::string> int8_layers;
  std::vector<std::string> float_layers;
  /// Parameters whose shapes are unknown are not counted.
  int64_t parameter_count = 0;
  int64_t parameter_bytes = 0;
  /// Float layers ahead of a quantizer. With none, the integers are the same on every CPU.
  std::vector<std::string> cpu_dependent_nodes;
  /// Nodes that take a range at run time. With none, a sample's result ignores its batch.
  std::vector<std::string> batch_dependent_nodes;
  /// Those of `int8_layers` whose weights have 4 bits.
  std::vector<std::string> int4_layers = {};
};

ModelSummary Inspect(const Model& model);

/// Tensors go by their names in the float model, as ranges do. So a conversion, such as a quantize
/// node, reads and gives the same one.
struct NodeInfo {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  ///< Without the ranges that come with codes.
  std::vector<std::string> outputs;
  Scheme scheme = Scheme::kFloat;
  /// The calibrated range in which it rounds its result.
  std::optional<std::pair<float, float>> range;
};

/// The nodes that call an operator, in the order in which they run.
std::vector<NodeInfo> ListNodes(const Model& model);

struct OperatorAttribute {
  std::string name;
  std::string type;  ///< With its default, if it has one.
  std::string description;
};

struct OperatorInfo {
  std::string name;
  std::vector<std::string> aliases;
  std::string description;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<OperatorAttribute> attributes;
  std::string quantizable;  ///< "none", "support" or "must".
};

/// Every registered operator, sorted by name.
std::vector<OperatorInfo> ListOperators();
/// The operator with this name or alias.
OperatorInfo DescribeOperator(const std::string& name);

/// Loads a shared library, which registers its operators.
void LoadPlugin(const std::string& path);

/// The library's version, as in "1.2.3".
std::string Version();

}  // namespace requant
