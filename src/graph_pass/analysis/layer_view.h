#pragma once

// What equalization needs of a layer: how much each input channel matters, and other weights.

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "operator/nn/weight_matrix.h"
#include "requant/plugin/graph.h"
#include "requant/recipe.h"

namespace requant {

/// Weights are rounded beforehand, so those of a layer must be known.
bool HasUnknownWeights(const Graph& graph, const Node& node);

/// A float layer whose weight and bias are known.
class FloatLayerView {
 public:
  const WeightMatrix& matrix() const { return matrix_; }
  int64_t input_channels() const { return matrix_.groups() * matrix_.group_inputs(); }

  /// For each input channel, the root mean square of its weights, each as a share of its row's.
  std::vector<float> InputWeights() const;

  /// Adds the layer that gives `out_gains` times the result, for `data` that `in` has changed. A
  /// layer with padding cannot make up for centres.
  Edge AddScaled(GraphBuilder& builder, Edge data, const ChannelScaling& in,
                 const std::vector<float>& out_gains) const;

 private:
  friend class FloatLayers;

  FloatLayerView(const Node& node, const Node& weight, const Node* bias, const WeightInfo& info)
      : node_(node), weight_(weight), bias_(bias), matrix_(weight.value.shape(), info) {}

  /// Calls `visit(weight, input channel)` for each weight of a row.
  template <class Visit>
  void ForEachWeight(const Tensor& rows, int64_t row, const Visit& visit) const;

  const Node& node_;
  const Node& weight_;
  const Node* bias_;
  WeightMatrix matrix_;
};

/// Gives the views of one graph's layers. The graph must outlive it.
class FloatLayers {
 public:
  explicit FloatLayers(const Graph& graph);

  /// Nothing for any other node, nor for a layer that shares its weight: equalization would copy
  /// it.
  std::optional<FloatLayerView> ViewOf(const Node& node) const;

 private:
  const Graph& graph_;
  /// How many layers of each operator read a weight.
  std::map<std::pair<const Op*, Edge>, int> reader_counts_;
};

}  // namespace requant
