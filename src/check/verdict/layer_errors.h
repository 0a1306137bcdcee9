#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/histogram.h"
#include "requant/compare.h"

namespace requant {

/// What became of one convolution or fully connected layer.
struct LayerError {
  std::string name;
  std::string reference_name;
  std::string op;
  bool is_int8 = false;
  /// The SQNR of its result from exact data: what rounding its own data and weights costs.
  std::optional<double> own_db;
  /// The SQNR of its result in the int8 model, with the errors of all that comes before.
  std::optional<double> accumulated_db;
  /// The exact data of an int8 layer, scaled as the int8 model scales it.
  Histogram data;
  /// The range to which that is rounded, unless it is taken at run time.
  std::optional<Range> range;
};

/// One entry for each layer of `model` that can be paired with one of `reference`, in their order.
std::vector<LayerError> MeasureLayers(const Graph& reference, const Graph& model,
                                      const std::vector<Batch>& samples,
                                      const CompareOptions& options);

}  // namespace requant
