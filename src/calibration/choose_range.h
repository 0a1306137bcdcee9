#pragma once

#include "calibration/histogram.h"
#include "requant/quantize.h"

namespace requant {

/// The uint8 range for a tensor's values. It never reaches past their extremes.
Range ChooseRange(const Histogram& histogram, CalibrationMethod method);

/// From rounding the values to uint8 in `range`, and from clipping them. Zeros have none.
double MeanSquaredError(const Histogram& histogram, Range range);

}  // namespace requant
