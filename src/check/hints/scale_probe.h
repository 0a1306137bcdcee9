#pragma once

#include <optional>
#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant {

/// Runs one input as far as the scale node: the first that shows which scale the model was made
/// for. That is a trained batch norm, a quantizer or a ReLU6, with at most one layer ahead of it.
class ScaleProbe {
 public:
  /// Nothing if the input has no such node.
  static std::optional<ScaleProbe> Find(const Model& model, int input);

  /// Samples that the model refuses are ignored: running it will say why.
  void Add(const Tensor& samples);

  /// Nothing unless the samples are off by far more than data of one kind varies.
  std::optional<std::string> Warning() const;

 private:
  /// The values that reach the scale node: for a batch norm by channel and in its standard
  /// deviations, and else all together in parts of its range.
  struct Moments {
    double count = 0;
    double sum = 0;
    double squares = 0;
    double peak = 0;

    void Add(double value);
  };
  using Channels = std::vector<Moments>;

  ScaleProbe(Model model, int input, std::vector<int> steps);

  const Node& scale_node() const { return model_.graph().nodes[steps_.back()]; }
  std::vector<Tensor> InputsOfScaleNode(const Tensor& samples) const;
  void Measure(const Tensor& samples, Channels& channels) const;
  bool MayBeNormalizedPictures() const;
  bool IsTooLarge() const;
  bool IsTooSmall() const;

  Model model_;
  int input_;
  std::vector<int> steps_;  ///< The nodes that the scale node needs, and then that.
  float lowest_;
  float highest_;
  bool are_pictures_ = true;
  Channels given_;
  Channels enlarged_;  ///< For the same samples, as if they had not been normalized.
};

}  // namespace requant
