#pragma once

#include <string>
#include <vector>

#include "requant/plugin/graph.h"
#include "requant/requant.h"
#include "support/tensors.h"

namespace requant::test {

/// Builds small float graphs with one input, "data", and seeded random weights.
class Network : public GraphBuilder {
 public:
  explicit Network(unsigned seed = 1) : random(seed), data(Add(Node::Input("data"))) {}

  /// An unnamed node is named after its operator.
  Edge Op(const std::string& op, const std::vector<Edge>& inputs, const Attrs& attrs = {},
          const std::string& name = "");
  Edge Constant(const Tensor& value) { return Parameter("", value); }
  /// Square, and padded to keep the size, unless `attrs` say otherwise.
  Edge Conv(Edge in, int64_t inputs, int64_t outputs, int64_t kernel = 1, Attrs attrs = {},
            const std::string& name = "");
  Edge Dense(Edge in, const Tensor& weight, const Tensor& bias = {}, const std::string& name = "");
  Edge Norm(Edge in, int64_t channels, const std::string& name = "");
  Edge Relu(Edge in) { return Op("Activation", {in}, {{"act_type", "relu"}}); }

  Model Done(const std::vector<Edge>& outputs);

  Random random;
  Edge data;
};

/// The operators of a graph's nodes in order, without the prefixes "_contrib_" and "_requant_".
std::vector<std::string> OpsOf(const Graph& graph);

/// The first output for the input "data".
Tensor RunOn(const Model& model, const Tensor& data, const SessionOptions& options = {});

/// Calibrates on batches for the input "data".
QuantizeResult QuantizeOn(const Model& model, const std::vector<Tensor>& batches,
                          const QuantizeOptions& options = {});
QuantizeOptions With(CalibrationMethod method, QuantizeMode mode = QuantizeMode::kSmart);

/// Runs one operator on each instruction set, expects the same bits of all, and returns its
/// outputs.
std::vector<Tensor> RunOp(const std::string& op, const std::vector<Tensor>& inputs,
                          const Attrs& attrs = {});

/// A minimum or maximum.
inline Tensor End(double value) { return Floats({value}); }

Attrs Calibrated(double min, double max, const std::string& out_type = "auto");

inline const std::vector<CalibrationMethod> kCalibratedMethods{
    CalibrationMethod::kNaive, CalibrationMethod::kEntropy, CalibrationMethod::kPercentile,
    CalibrationMethod::kMse};

}  // namespace requant::test
