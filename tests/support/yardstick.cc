#include "support/yardstick.h"

#include <cmath>
#include <functional>
#include <random>

#include "graph/edge_map.h"
#include "graph/forward.h"

namespace requant::test {
namespace {

/// `change` sees each tensor, and returns what its readers get.
std::vector<NamedTensor> Walk(const Graph& graph, const Feed& feed,
                              const std::function<Tensor(Edge, const Tensor&)>& change) {
  EdgeMap<Tensor> values(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const std::vector<Tensor> results =
        node.op != nullptr ? ResultsOf(node, values.Gather(node.inputs))
                           : std::vector{node.is_input() ? feed.at(node.name) : node.value};
    for (Edge edge{id, 0}; edge.index < node.num_outputs; ++edge.index) {
      values[edge] = change(edge, results[edge.index]);
    }
  }
  std::vector<NamedTensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) outputs.push_back({output.name, values[output.edge]});
  return outputs;
}

double EnergyOfDifference(const Tensor& a, const Tensor& b) {
  const std::vector<float> left = a.ToVector<float>();
  const std::vector<float> right = b.ToVector<float>();
  double energy = 0;
  for (size_t i = 0; i < left.size(); ++i) energy += std::pow(double{left[i]} - right[i], 2);
  return energy;
}

float Magnitude(const Tensor& tensor) {
  const float* values = tensor.data<float>();
  const auto [least, most] = std::minmax_element(values, values + tensor.size());
  return std::max(-*least, *most);
}

}  // namespace

std::vector<Tensor> ResultsOf(const Node& node, const std::vector<Tensor>& inputs) {
  if (!node.Is("_contrib_BatchNormWithReLU")) return Evaluate(node, inputs);
  const Tensor normal = Evaluate(Node::Call("BatchNorm", node.name, node.attrs), inputs)[0];
  return Evaluate(Node::Call("relu", node.name, {}), {normal});
}

std::vector<NamedTensor> Interpret(const Graph& graph, const Feed& feed) {
  return Walk(graph, feed, [](Edge, const Tensor& value) { return value; });
}

Yardstick::Yardstick(const Graph& graph, const std::vector<Feed>& feeds)
    : noise_(graph.outputs.size()) {
  EdgeMap<float> steps(graph);
  for (auto feed = feeds.rbegin(); feed != feeds.rend(); ++feed) {
    exact_ = Walk(graph, *feed, [&](Edge edge, const Tensor& value) {
      steps[edge] = std::max(steps[edge], Magnitude(value) / INT8_MAX);
      return value;
    });
  }
  std::vector<bool> is_positive(graph.size());
  for (const Node& node : graph.nodes) {
    if (node.Is("Embedding")) steps[node.inputs[0]] = 0;
    if (node.Is("sqrt")) is_positive[node.inputs[0].node] = true;
  }

  constexpr int kDraws = 4;
  std::minstd_rand engine(1);
  const auto draw = [&] { return static_cast<float>(engine()) / 0x1p31F - 0.5F; };
  for (int run = 0; run < kDraws; ++run) {
    const auto noisy = Walk(graph, feeds[0], [&](Edge edge, const Tensor& value) {
      const Tensor copy = value.Clone();
      // Equal values round alike, so some of the error does not average out.
      const float common = draw() / 2;
      for (float *at = copy.data<float>(), *end = at + copy.size(); at < end; ++at) {
        *at += steps[edge] * (draw() + common);
        if (is_positive[edge.node]) *at = std::abs(*at);
      }
      return copy;
    });
    for (size_t i = 0; i < noisy.size(); ++i) {
      noise_[i] += EnergyOfDifference(noisy[i].tensor, exact_[i].tensor) / kDraws;
    }
  }
}

testing::AssertionResult Yardstick::Near(const std::vector<NamedTensor>& actual,
                                         const std::vector<NamedTensor>& expected,
                                         double factor) const {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " outputs, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const auto& [name, tensor] = actual[i];
    if (name != expected[i].name || tensor.shape() != expected[i].tensor.shape()) {
      return testing::AssertionFailure()
             << "output '" << name << "' " << ToString(tensor.shape()) << " should be '"
             << expected[i].name << "' " << ToString(expected[i].tensor.shape());
    }
    const double error = EnergyOfDifference(tensor, expected[i].tensor);
    if (!(error <= factor * factor * noise_[i] + 1e-10)) {
      return testing::AssertionFailure()
             << "output " << i << ", '" << name << "', is off by " << std::sqrt(error / noise_[i])
             << " times the noise of " << std::sqrt(noise_[i]);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace requant::test
