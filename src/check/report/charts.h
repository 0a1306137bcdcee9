#pragma once

// The report's drawings, as inline SVG. Their colours come from the page's style.

#include "check/report/html.h"
#include "check/verdict/layer_errors.h"

namespace requant {

/// Above this many dB, an error is that of float arithmetic.
constexpr double kExactDecibels = 90;

/// As in "31.4", "exact" or a dash.
std::string DecibelText(const std::optional<double>& decibels);

/// A table cell with a figure, and a bar that is `share` of the room for it long.
Html BarCell(const std::string& figure, double share, const char* colour);

/// Own and accumulated error along the layers.
Html ErrorChart(const std::vector<LayerError>& layers);

/// The histogram of a layer's data, on its range.
Html RangeFigure(const LayerError& layer);

}  // namespace requant
