// The report's sections, in their order.

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "check/report/charts.h"
#include "check/report/findings.h"
#include "requant/session.h"

namespace requant {
namespace {

/// A longer list shows this many entries, and folds the whole away.
constexpr size_t kShown = 12;

std::string Counted(int64_t count, const char* noun) {
  return Format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ByteSize(int64_t bytes) {
  const double kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? Format("{:.1f} KiB", kib) : Format("{:.1f} MiB", kib / 1024);
}

Html Section(const char* id, const char* title, const Html& body) {
  return Html::Of("<section id='{}'>\n<h2>{}</h2>\n{}</section>\n", id, title, body);
}

Html Note(const std::string& text) { return Html::Of("<p class='note'>{}</p>\n", text); }

struct Entry {
  Html html;
  double weight = 0;
};

/// Few entries in their order. Of many, the weightiest, and then all of them folded away.
template <class Wrap>
Html Listing(const std::vector<Entry>& entries, const char* weightiest, const Wrap& wrap) {
  const auto list = [&](const std::vector<Entry>& some) {
    Html html;
    for (const Entry& entry : some) html += entry.html;
    return wrap(html);
  };
  if (entries.size() <= 2 * kShown) return list(entries);
  std::vector<Entry> top = entries;
  std::stable_sort(top.begin(), top.end(),
                   [](const Entry& a, const Entry& b) { return a.weight > b.weight; });
  top.resize(kShown);
  return Html::Of(
      "<p>The {} {}:</p>\n{}<details><summary>All {}, in order</summary>\n{}</details>\n", kShown,
      weightiest, list(top), entries.size(), list(entries));
}

double OwnError(const LayerError& layer) { return -layer.own_db.value_or(HUGE_VAL); }

Html Facts(const Findings& findings) {
  Html facts;
  const auto add = [&](const char* title, const std::string& value) {
    facts += Html::Of("<div><dt>{}</dt><dd>{}</dd></div>", title, value);
  };
  const Comparison& comparison = findings.comparison;
  if (comparison.accuracy && comparison.reference_accuracy) {
    add("Accuracy", Format("{:.2f}% → {:.2f}%", 100 * *comparison.reference_accuracy,
                           100 * *comparison.accuracy));
  }
  add("Parameters", Format("{} → {}", ByteSize(findings.reference.parameter_bytes),
                           ByteSize(findings.model.parameter_bytes)));
  const size_t int8 = findings.model.int8_layers.size();
  add("Layers in int8", Format("{} of {}", int8, int8 + findings.model.float_layers.size()));
  add("Samples", std::to_string(comparison.samples));
  return Html::Of("<dl>{}</dl>\n", facts);
}

/// The class of the verdict's box, and its title.
std::pair<const char*, const char*> Headline(const Comparison& comparison) {
  if (comparison.verdict == Verdict::kDamaged) return {"bad", "The int8 model is damaged"};
  if (comparison.verdict == Verdict::kTooFewSamples) return {"warn", "Too few samples to tell"};
  if (comparison.verdict == Verdict::kNotMeasured) return {"warn", "Not all outputs were measured"};
  if (!comparison.speed) return {"good", "No damage found"};
  if (comparison.speed->is_faster()) return {"good", "No damage found, and faster"};
  return {"warn", "No damage found, but no faster"};
}

Html VerdictSection(const Findings& findings) {
  const Comparison& comparison = findings.comparison;
  Html signs;
  for (const std::string& sign : comparison.damage) signs += Html::Of("<li>{}.</li>", sign);
  for (const std::string& doubt : comparison.doubts) signs += Html::Of("<li>{}.</li>", doubt);
  if (comparison.speed) signs += Html::Of("<li>It is {}.</li>", ToString(*comparison.speed));
  const auto worst = std::max_element(
      findings.layers.begin(), findings.layers.end(),
      [](const LayerError& a, const LayerError& b) { return OwnError(a) < OwnError(b); });
  if (worst != findings.layers.end() && -OwnError(*worst) < kExactDecibels) {
    signs += Html::Of("<li>The layer with the largest error of its own is {}, at {} dB.</li>",
                      Name(worst->name), DecibelText(worst->own_db));
  }
  Html outputs;
  for (const OutputError& error : comparison.outputs) {
    outputs += Html::Of("<tr><td>{}</td><td>{}</td><td>{}</td></tr>\n", Name(error.name),
                        ToString(error.kind), ToString(error));
  }
  const auto [colour, title] = Headline(comparison);
  return Html::Of(
      "<section id='verdict'>\n<div class='verdict "
      "{}'><h2>{}</h2>\n<ul>{}</ul>\n{}</div>\n{}</section>\n",
      colour, title, signs, Facts(findings),
      Table({"Output", "Taken for", "Against float"}, outputs));
}

Html Errors(const Findings& findings) {
  constexpr double kFullBar = 60;
  if (findings.layers.empty()) return Note("No layer could be paired with one of the float model.");
  std::vector<Entry> rows;
  rows.reserve(findings.layers.size());
  for (const LayerError& layer : findings.layers) {
    rows.push_back({Html::Of("<tr><td>{}</td><td>{}</td><td>{}</td>{}{}</tr>\n", rows.size() + 1,
                             Name(layer.name), layer.op,
                             BarCell(layer.is_int8 ? DecibelText(layer.own_db) : "float",
                                     layer.own_db.value_or(0) / kFullBar, "own"),
                             BarCell(DecibelText(layer.accumulated_db),
                                     layer.accumulated_db.value_or(0) / kFullBar, "int8")),
                    OwnError(layer)});
  }
  Html body = Note(Format(
      "The signal-to-noise ratio of each layer's result, on {}. Higher is better, and 6 dB is one "
      "bit. A layer's own error comes from rounding its data and weights, when all before it is "
      "exact. The accumulated error is what it has in the int8 model. Neither counts a constant "
      "factor on a channel, since quantizing may rescale channels.",
      Counted(findings.layer_samples, "sample")));
  body += ErrorChart(findings.layers);
  body += Listing(rows, "with the largest error of their own", [](const Html& html) {
    return Table({"#", "Layer", "Operator", "Own, dB", "Accumulated, dB"}, html);
  });
  return body;
}

Html RangeCharts(const Findings& findings) {
  std::vector<Entry> figures;
  for (const LayerError& layer : findings.layers) {
    if (layer.data.finite_count() > 0) figures.push_back({RangeFigure(layer), OwnError(layer)});
  }
  if (figures.empty()) return Note("No int8 layer was measured.");
  Html body = Note(
      "The data that each int8 layer reads, before rounding and without its zeros. Heights are "
      "logarithmic. The chosen range is shaded, and what it clips is red.");
  body += Listing(figures, "layers with the largest error of their own", [](const Html& html) {
    return Html::Of("<div class='grid'>\n{}</div>\n", html);
  });
  return body;
}

Html Times(const Findings& findings) {
  double longest = 0;
  for (const StepTime& time : findings.times) {
    longest = std::max({longest, time.milliseconds, time.reference_milliseconds});
  }
  const auto cell = [&](double time, const char* colour) {
    const std::string figure = longest < 10 ? Format("{:.3f}", time) : Format("{:.1f}", time);
    return BarCell(time > 0 ? figure : "–", time / longest, colour);
  };
  std::vector<Entry> rows;
  rows.reserve(findings.times.size());
  for (const StepTime& time : findings.times) {
    rows.push_back(
        {Html::Of("<tr><td>{}{}</td><td>{}</td>{}{}</tr>\n", time.is_layer ? "" : "every ",
                  Name(time.name), time.kernel, cell(time.reference_milliseconds, "float"),
                  cell(time.milliseconds, "int8")),
         time.milliseconds});
  }
  Html body =
      Note(Format("One batch in requant's runtime, on {} with {}. A layer's time includes the add "
                  "and the activation that are fused "
                  "into it. The other steps are summed by operator.",
                  Counted(findings.threads, "thread"), InstructionSet()));
  body += Listing(rows, "slowest in int8", [](const Html& html) {
    return Table({"Step", "Kernel", "Float, ms", "Int8, ms"}, html);
  });
  return body;
}

Html NameList(const std::vector<std::string>& names) {
  constexpr size_t kUnfolded = 3;
  Html list;
  for (const std::string& name : names) {
    list += Html::Of("{}{}", list.markup().empty() ? "" : ", ", Name(name));
  }
  if (names.size() <= kUnfolded) return list;
  return Html::Of("<details><summary>{} nodes</summary>{}</details>", names.size(), list);
}

Html FloatNodeSection(const Findings& findings) {
  if (findings.float_nodes.empty()) return Note("Nothing: every node runs in int8.");
  // Layers come first, since they are what takes time.
  const std::vector<std::string>& layers = findings.model.float_layers;
  std::map<std::tuple<bool, std::string, std::string>, std::vector<std::string>> groups;
  for (const FloatNode& node : findings.float_nodes) {
    const bool is_layer = std::find(layers.begin(), layers.end(), node.name) != layers.end();
    groups[{!is_layer, node.reason, node.op}].push_back(node.name);
  }
  Html rows;
  for (const auto& [key, names] : groups) {
    rows += Html::Of("<tr><td>{}</td><td>{}</td><td>{}</td></tr>\n", std::get<2>(key),
                     std::get<1>(key), NameList(names));
  }
  return Table({"Operator", "Why", "Nodes"}, rows);
}

}  // namespace

std::string ReportPage(const Findings& findings) {
  const std::string title = findings.title.empty() ? "Int8 against float" : findings.title;
  Html body = Html::Of("<h1>{}</h1>\n", title);
  body += VerdictSection(findings);
  body += Section("errors", "Error by layer", Errors(findings));
  body += Section("ranges", "Ranges", RangeCharts(findings));
  body += Section("times", "Time by layer", Times(findings));
  body += Section("float", "Left in float", FloatNodeSection(findings));
  body += Html::Of("<footer>Written by requant {}.</footer>\n", Version());
  return Document(title, body).markup();
}

}  // namespace requant
