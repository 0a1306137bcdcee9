#pragma once

#include <string>
#include <vector>

#include "check/verdict/layer_errors.h"
#include "requant/inspect.h"
#include "requant/quantize.h"

namespace requant {

/// The time of one layer with what is fused into it, or of all other steps of one operator.
struct StepTime {
  std::string name;
  bool is_layer = false;
  std::string kernel;
  double reference_milliseconds = 0;
  double milliseconds = 0;
};

/// All that a report shows.
struct Findings {
  std::string title;
  Comparison comparison;
  ModelSummary reference;
  ModelSummary model;
  int threads = 0;
  int64_t layer_samples = 0;
  std::vector<LayerError> layers;
  std::vector<StepTime> times;
  std::vector<FloatNode> float_nodes;
};

std::string ReportPage(const Findings& findings);

}  // namespace requant
