#include "support/network.h"

#include "graph/forward.h"
#include "kernel/isa.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant::test {

Edge Network::Op(const std::string& op, const std::vector<Edge>& inputs, const Attrs& attrs,
                 const std::string& name) {
  return Call(op, name, inputs, attrs);
}

Edge Network::Conv(Edge in, int64_t inputs, int64_t outputs, int64_t kernel, Attrs attrs,
                   const std::string& name) {
  attrs.insert({{"kernel", Format("({0},{0})", kernel)},
                {"pad", Format("({0},{0})", kernel / 2)},
                {"num_filter", std::to_string(outputs)},
                {"num_group", "1"}});
  const Shape shape{outputs, inputs / std::stoi(attrs["num_group"]), kernel, kernel};
  const Edge weight =
      Constant(random.Normal(shape, 1 / std::sqrt(static_cast<float>(shape.size(1, 4)))));
  return Op("Convolution", {in, weight, Constant(random.Normal({outputs}, 0.2F))}, attrs, name);
}

Edge Network::Dense(Edge in, const Tensor& weight, const Tensor& bias, const std::string& name) {
  std::vector<Edge> inputs{in, Constant(weight)};
  if (bias.has_data()) inputs.push_back(Constant(bias));
  return Op("FullyConnected", inputs,
            {{"num_hidden", std::to_string(weight.shape()[0])},
             {"no_bias", bias.has_data() ? "False" : "True"}},
            name);
}

Edge Network::Norm(Edge in, int64_t channels, const std::string& name) {
  const Edge gamma = Constant(Evenly(1.5, 0.5, channels));
  const Edge beta = Constant(random.Normal({channels}, 0.3F));
  const Edge mean = Constant(random.Normal({channels}, 0.3F));
  return Op("BatchNorm", {in, gamma, beta, mean, Constant(Evenly(0.5, 2, channels))},
            {{"fix_gamma", "False"}}, name);
}

Model Network::Done(const std::vector<Edge>& outputs) {
  std::vector<Output> named;
  named.reserve(outputs.size());
  for (const Edge edge : outputs) named.push_back({"", edge});
  return Model(std::move(*this).Finish(named));
}

std::vector<std::string> OpsOf(const Graph& graph) {
  std::vector<std::string> ops;
  for (const Node& node : graph.nodes) {
    if (node.op == nullptr) continue;
    const std::string prefix = node.op->name.substr(0, 9);
    ops.push_back(
        node.op->name.substr(prefix == "_contrib_" || prefix == "_requant_" ? prefix.size() : 0));
  }
  return ops;
}

Tensor RunOn(const Model& model, const Tensor& data, const SessionOptions& options) {
  return Session(model, options).Run({{"data", data}})[0].tensor;
}

QuantizeResult QuantizeOn(const Model& model, const std::vector<Tensor>& batches,
                          const QuantizeOptions& options) {
  std::vector<Batch> all;
  all.reserve(batches.size());
  for (const Tensor& batch : batches) all.push_back({{{"data", batch}}, {}, ""});
  return Quantize(model, OpenData(all).get(), options);
}

QuantizeOptions With(CalibrationMethod method, QuantizeMode mode) {
  QuantizeOptions options;
  options.method = method;
  options.mode = mode;
  return options;
}

std::vector<Tensor> RunOp(const std::string& op, const std::vector<Tensor>& inputs,
                          const Attrs& attrs) {
  const Node node = Node::Call(op, "node", attrs);
  EXPECT_EQ(inputs.size(), node.op->InputNames(node).size());
  std::vector<Tensor> first;
  for (const kernel::Isa isa : kernel::SupportedIsas()) {
    const kernel::IsaOverride only(isa);
    const std::vector<Tensor> outputs = Evaluate(node, inputs);
    if (first.empty()) first = outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_TRUE(SameBits(outputs[i], first[i])) << ToString(isa);
    }
  }
  return first;
}

Attrs Calibrated(double min, double max, const std::string& out_type) {
  return {{"min_calib_range", Format("{}", min)},
          {"max_calib_range", Format("{}", max)},
          {"out_type", out_type}};
}

}  // namespace requant::test
