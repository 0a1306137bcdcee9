#include <algorithm>
#include <cfloat>
#include <cmath>

#include "graph/rewrite.h"
#include "graph_pass/passes.h"
#include "graph_pass/quantize/float_names.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

void RequireValid(const Graph& graph, Ranges table) {
  for (const auto& [name, range] : table) {
    if (!std::isfinite(range.first) || !std::isfinite(range.second) || range.first > range.second) {
      Fail(ErrorKind::kInvalidOption,
           "the range of '{}' is [{}, {}]. Give two finite numbers, the smaller one first", name,
           range.first, range.second);
    }
  }
  for (int id = 0; id < graph.size(); ++id) {
    for (int index = 0; index < graph.nodes[id].num_outputs; ++index) {
      table.erase(FloatTensorName(graph, {id, index}));
    }
  }
  if (table.empty()) return;
  Fail(ErrorKind::kInvalidOption,
       "a range is given for '{}', but the model has no such tensor. {} lists its tensors",
       table.begin()->first, OptionName("ListNodes()"));
}

}  // namespace

Graph SetCalibrationTable(const Graph& graph, const Ranges& table, bool has_zero_points) {
  RequireValid(graph, table);
  return Rewrite(graph, [&](Rewriter& rewriter, int id) -> Rewriter::Replacement {
    const Node& node = graph.nodes[id];
    const auto range =
        RoundsAnActivation(graph, node) ? table.find(FloatTensorName(graph, {id, 0})) : table.end();
    if (range == table.end()) return std::nullopt;
    std::vector<Edge> inputs = rewriter.Map(node.inputs);
    // An add that has the range rounds to it by itself, and once.
    if (node.Is("_contrib_requantize") &&
        HasFlag<FNeedRequantize>(graph.producer(node.inputs[0])) &&
        TakesCalibratedRange(graph.producer(node.inputs[0]))) {
      return inputs;
    }
    Attrs attrs = node.attrs;
    auto [min, max] = range->second;
    const auto type = attrs.find("out_type");
    if (type != attrs.end() && type->second == "int16") {
      // One of the further bits is headroom, so that a table serves either type.
      max = std::min(2 * std::max(std::abs(min), std::abs(max)), FLT_MAX);
      min = -max;
    } else if (type != attrs.end() && !has_zero_points && min < 0) {
      type->second = "int8";
    }
    attrs["min_calib_range"] = Format("{}", min);
    attrs["max_calib_range"] = Format("{}", max);
    return rewriter.AddAll(Node::Call(node.op->name, node.name, attrs, inputs));
  });
}

}  // namespace requant
