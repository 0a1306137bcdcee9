#pragma once

#include "graph_pass/quantize/nearest_codes.h"
#include "operator/nn/weight_matrix.h"
#include "requant/quantize.h"

namespace requant {

/// What the consumer of a quantized model runs well.
struct TargetTraits {
  /// Whether it has an int8 kernel for a float node that has a quantized form here.
  bool (*has_kernel)(const Node& node);
  /// Whether the sums of this float product can go to float without being rounded to 8 bits.
  bool (*gives_float)(const Node& product);
  /// How many inputs of one node may be unrounded sums.
  int most_unrounded_inputs;
  /// Without zero points, a tensor is uint8 if it is never negative, and else int8.
  bool has_zero_points;
  /// For a quantized layer that reads data of this type.
  WeightGrid (*weight_grid)(const Node& layer, const WeightMatrix& matrix, DType data);
  /// Whether it has a kernel for a float node with ranges that are taken at run time, one a row.
  bool (*has_row_kernel)(const Node& node);
  /// Whether it has any such kernel.
  bool has_row_ranges = false;
  /// Whether it can run elementwise nodes that were merged into one function.
  bool has_functions = true;
  /// Whether EstimateTime describes its kernels.
  bool has_known_costs = false;
  /// Whether a constant that is added to a layer's result becomes its bias.
  bool folds_bias_adds = false;
  /// Whether a float reader of accumulators leaves them unrounded for a quantized one.
  bool shares_accumulators = false;
  /// Whether it has layers for int16 data.
  bool has_int16 = false;
  /// Whether a layer applies the function that follows it to its accumulators.
  bool fuses_functions = false;
};

const TargetTraits& TraitsOf(Target target);

}  // namespace requant
