#pragma once

#include "data/histogram.h"
#include "kernel/elementwise/function.h"
#include "requant/quantize.h"

namespace requant {

/// The uint8 range for a tensor's values. It never reaches past their extremes.
Range ChooseRange(const Histogram& histogram, CalibrationMethod method);

/// The uint8 range with the least squared error in what `function` makes of the values. So no code
/// is spent where it is flat.
Range RangeAheadOf(const kernel::Function& function, const Histogram& histogram);

/// Makes room for the larger values that other samples will bring, the more the fewer there were.
/// An end that many values reach is a bound, as that of ReLU6, and stays. Each of the `samples`
/// came as so many near `copies`.
Range WithHeadroom(const Histogram& histogram, Range range, int64_t samples, int64_t copies);

/// From rounding the values to uint8 in `range`, and from clipping them. Zeros have none.
double MeanSquaredError(const Histogram& histogram, Range range);

}  // namespace requant
