#pragma once

// The operators that MXNet gets.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "requant/plugin/op_attrs.h"

namespace requant::mxnet {

/// Of the nodes that hold a model, beside those of format/checkpoint/plugin_nodes.h.
constexpr const char* kThreadsAttribute = "threads";
constexpr const char* kOutputsAttribute = "num_outputs";

/// Gives new tensors for the inputs of one node.
using Forward = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// What MXNet asks about a node, which it describes by its attributes.
class Operator {
 public:
  struct Counts {
    int inputs;  ///< Without the arrays that hold a model. Nor do the rules below get those.
    int outputs;
  };

  explicit Operator(std::string name) : name_(std::move(name)) {}
  virtual ~Operator() = default;

  /// In MXNet.
  const std::string& name() const { return name_; }
  /// MXNet then infers from the subgraph, and asks only for the forward.
  virtual bool HasSubgraph() const { return false; }

  virtual Counts CountsOf(const Attrs& attrs) const = 0;
  /// Also fills in the types of the inputs that MXNet does not know.
  virtual DTypes OutputTypes(const Attrs& attrs, std::vector<std::optional<DType>>& in) const = 0;
  virtual Shapes OutputShapes(const Attrs& attrs, const Shapes& in) const = 0;
  virtual Forward ForwardOf(Attrs attrs) const = 0;

 private:
  std::string name_;
};

/// The two that hold a model, and each quantized operator that is registered by now.
std::vector<std::unique_ptr<Operator>> OperatorsForMxnet();

int ParseThreads(const std::string& text);

}  // namespace requant::mxnet
