#pragma once

#include "data/held_out.h"
#include "quantize/recipe/exclusions.h"
#include "requant/recipe.h"

namespace requant {

/// What is done once, before any recipe is chosen: the graph is simplified, and the data is read.
struct Preparation {
  /// `data` may be null.
  Preparation(const Model& model, DataSource* data, const QuantizeOptions& options);

  /// It has the simplified model, its statistics and the given ranges, and leaves all in float.
  Recipe blank;
  Exclusions exclusions;
  CheckSamples samples;
};

}  // namespace requant
