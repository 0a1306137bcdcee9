#pragma once

// Quantizing in steps: choose a recipe, read or edit it, run the quantize pass, and set the ranges.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "requant/calibration.h"
#include "requant/model.h"

namespace requant {

/// How a node computes.
enum class Scheme {
  kFloat,
  kPerTensor,  ///< In int8, with one range for each tensor that it reads.
  kPerRow,  ///< With a range for each row or pixel, taken at run time. It takes and gives floats.
  kPerRowState,  ///< Likewise for a recurrent layer, but the product with its data is in float.
  kInt16,        ///< A layer whose data has 16 bits, and one range. It takes and gives floats.
};

/// The names that the command line and Python use, such as "per-row".
std::string ToString(Scheme scheme);
Scheme ParseScheme(const std::string& name);

/// Each channel becomes (x - centre) * gain. Either list may be empty.
struct ChannelScaling {
  std::vector<float> gains;
  std::vector<float> centres;

  float gain(int64_t channel) const { return gains.empty() ? 1 : gains[channel]; }
  float centre(int64_t channel) const { return centres.empty() ? 0 : centres[channel]; }
};

struct NodeRecipe {
  Scheme scheme = Scheme::kFloat;
  std::string reason;
  /// What equalization has done to a layer's data since the statistics were gathered.
  ChannelScaling data_scaling = {};
  /// 8, or with groups also 4.
  int weight_bits = 8;
  /// For a kPerRow dense layer or embedding: so many weights of a row share a scale, as do so many
  /// values of the data. It is a power of two from 16 to 256, or 0 for the whole row.
  int weight_group = 0;
};

/// How a tensor is held where a kPerTensor node reads it.
struct TensorRecipe {
  /// int32 leaves a layer's accumulators unrounded for their reader.
  DType dtype = DType::kUint8;
  /// Whether accumulators are rounded for their float readers too.
  bool always_rounded = false;
  /// Whether its range is that of the only reader's result, such as a ReLU's.
  bool borrows_range = false;

  bool rounds_itself() const { return dtype != DType::kInt32 && !borrows_range; }
};

/// Every decision about how a model is quantized.
struct Recipe {
  /// The float model that the names below belong to. It gives the results of the one that the
  /// recipe was chosen for, but is simplified and may be equalized.
  Model model;
  Target target = Target::kRequant;
  /// A node without an entry stays in float.
  std::map<std::string, NodeRecipe> nodes = {};
  /// A tensor without an entry is uint8.
  std::map<std::string, TensorRecipe> tensors = {};
  /// The calibration table. A tensor without an entry takes its range at run time.
  Ranges ranges = {};
  /// Weights are rounded for the least error on this data, or without it to their nearest codes.
  std::shared_ptr<const Statistics> statistics = {};
  std::vector<std::string> warnings = {};

  Scheme SchemeOf(const std::string& node) const {
    const auto found = nodes.find(node);
    return found != nodes.end() ? found->second.scheme : Scheme::kFloat;
  }
  bool HasGroups(const std::string& node) const {
    const auto found = nodes.find(node);
    return found != nodes.end() && found->second.scheme == Scheme::kPerRow &&
           found->second.weight_group != 0;
  }
  TensorRecipe Of(const std::string& tensor) const {
    const auto found = tensors.find(tensor);
    return found != tensors.end() ? found->second : TensorRecipe{};
  }
};

/// The quantize pass. It gives each node its scheme, puts conversions between them, and rounds the
/// weights. The result runs as it is, and takes its ranges at run time.
Model QuantizeGraph(const Recipe& recipe);

/// Fixes the ranges of a quantized model's tensors, which go by their names in the float model.
/// Throws for a name that the model lacks.
Model SetCalibrationTable(const Model& quantized, const Ranges& table);

}  // namespace requant
