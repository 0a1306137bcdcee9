#include "check/report/charts.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace requant {
namespace {

/// Maps values to coordinates.
struct Axis {
  double operator()(double value) const {
    return from + (to - from) * std::clamp((value - low) / (high - low), 0.0, 1.0);
  }

  double low;
  double high;
  double from;
  double to;
};

bool IsDrawn(const std::optional<double>& decibels) {
  return decibels && *decibels < kExactDecibels;
}

/// Whole tens of dB around all that is drawn.
Axis DecibelAxis(const std::vector<LayerError>& layers, double from, double to) {
  double low = kExactDecibels;
  double high = 0;
  for (const LayerError& layer : layers) {
    for (const std::optional<double>& decibels : {layer.own_db, layer.accumulated_db}) {
      if (!IsDrawn(decibels)) continue;
      low = std::min(low, *decibels);
      high = std::max(high, *decibels);
    }
  }
  return {10 * std::floor(std::min(low, high) / 10), 10 * std::floor(high / 10) + 10, from, to};
}

Html Label(double x, double y, const char* anchor, const std::string& text) {
  return Html::Of("<text x='{:.1f}' y='{:.1f}' text-anchor='{}'>{}</text>", x, y, anchor, text);
}

Html Dot(double x, double y, const char* colour, const std::string& tip) {
  return Html::Of("<circle class='{}' cx='{:.1f}' cy='{:.1f}' r='3.5'><title>{}</title></circle>\n",
                  colour, x, y, tip);
}

}  // namespace

std::string DecibelText(const std::optional<double>& decibels) {
  if (!decibels) return "–";
  return IsDrawn(decibels) ? Format("{:.1f}", *decibels) : "exact";
}

Html BarCell(const std::string& figure, double share, const char* colour) {
  return Html::Of(
      "<td class='bar'><span>{}</span><svg aria-hidden='true'>"
      "<rect class='{}' width='{:.1f}%' height='100%'/></svg></td>",
      figure, colour, share > 0 ? 100 * std::min(share, 1.0) : 0.0);
}

Html ErrorChart(const std::vector<LayerError>& layers) {
  const Axis x{0.5, static_cast<double>(layers.size()) + 0.5, 52, 950};
  const Axis y = DecibelAxis(layers, 250, 32);
  Html marks = Dot(58, 12, "own", "own");
  marks += Label(68, 16, "start", "own");
  marks += Dot(118, 12, "int8", "accumulated");
  marks += Label(128, 16, "start", "accumulated");
  for (auto level = static_cast<int>(y.low); level <= y.high; level += 10) {
    marks += Html::Of("<path class='rule' d='M{} {:.1f}H{}'/>", x.from, y(level), x.to);
    marks += Label(x.from - 8, y(level) + 4, "end", Format("{} dB", level));
  }

  const size_t label_step = layers.size() <= 25 ? 1 : 5 * (layers.size() / 100 + 1);
  Html trace;
  Html dots;
  for (size_t number = 1; number <= layers.size(); ++number) {
    const LayerError& layer = layers[number - 1];
    const double at = x(static_cast<double>(number));
    if (number % label_step == 0) marks += Label(at, 268, "middle", std::to_string(number));
    const std::string tip = Format("{}. {}: own {}, accumulated {}", number, layer.name,
                                   DecibelText(layer.own_db), DecibelText(layer.accumulated_db));
    if (IsDrawn(layer.accumulated_db)) {
      const double height = y(layer.accumulated_db.value_or(0));
      trace += Html::Of("{:.1f},{:.1f} ", at, height);
      dots += Dot(at, height, "int8", tip);
    }
    if (IsDrawn(layer.own_db)) dots += Dot(at, y(layer.own_db.value_or(0)), "own", tip);
  }
  return Html::Of(
      "<div class='scrolls'><svg class='chart' viewBox='0 0 960 290' role='img' "
      "aria-label='SQNR of each layer'>{}{}<polyline class='trace' points='{}'/>\n{}</svg></div>\n",
      marks, Label(501, 286, "middle", "layer"), trace, dots);
}

Html RangeFigure(const LayerError& layer) {
  constexpr int kBars = 70;
  constexpr int kBarWidth = 3;
  constexpr int kHeight = 56;
  const Histogram& data = layer.data;
  const Range range = layer.range.value_or(data.extremes());
  const double low = std::min(range.min, data.extremes().min);
  const double high = std::max(range.max, data.extremes().max);
  const Axis x{low, high > low ? high : low + 1, 0, kBars * kBarWidth};

  std::array<double, kBars> counts{};
  // What lies so close to an end is rounded to it, like any other value.
  const double half_step = (double{range.max} - range.min) / UINT8_MAX / 2;
  double outside = 0;
  for (int64_t bin = -Histogram::kBins; bin < Histogram::kBins; ++bin) {
    const auto count = static_cast<double>(data.count(bin));
    const double start = static_cast<double>(bin) * data.bin_width();
    counts[std::min(static_cast<int>(x(start + data.bin_width() / 2) / kBarWidth), kBars - 1)] +=
        count;
    if (start >= range.max + half_step || start + data.bin_width() <= range.min - half_step)
      outside += count;
  }

  const double tallest = std::log1p(*std::max_element(counts.begin(), counts.end()));
  Html kept;
  Html cut;
  for (int bar = 0; bar < kBars; ++bar) {
    if (counts[bar] == 0) continue;
    const int left = bar * kBarWidth;
    const bool is_cut = left > x(range.max) || left + kBarWidth < x(range.min);
    (is_cut ? cut : kept) +=
        Html::Of("M{} {}v-{:.0f}h{}V{}z", left, kHeight,
                 kHeight * std::log1p(counts[bar]) / tallest, kBarWidth, kHeight);
  }

  Html marks;
  std::string caption = "range taken at run time";
  if (layer.range) {
    marks = Html::Of("<rect class='range' x='{:.1f}' width='{:.1f}' height='{}'/>", x(range.min),
                     x(range.max) - x(range.min), kHeight);
    const double share = 100 * outside / static_cast<double>(data.finite_count());
    caption = Format("{:.3g} to {:.3g}", range.min, range.max);
    if (share > 0)
      caption += share < 0.001 ? ", <0.001% clipped" : Format(", {:.2g}% clipped", share);
  }
  marks += Label(0, kHeight + 14, "start", Format("{:.3g}", low));
  marks += Label(x.to, kHeight + 14, "end", Format("{:.3g}", high));
  return Html::Of(
      "<figure><figcaption>{}<br><small>{}</small></figcaption><svg viewBox='0 0 {} {}' role='img' "
      "aria-label='histogram'>{}<path class='int8' d='{}'/><path class='cut' "
      "d='{}'/></svg></figure>\n",
      Name(layer.name), caption, x.to, kHeight + 16, marks, kept, cut);
}

}  // namespace requant
