#include "format/symbol/control_flow.h"

#include "format/file/text.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant::mxnet {
namespace {

[[noreturn]] void FailAsUnfitPorts() { Fail("its inputs and attributes do not fit its body"); }

Places PlacesBelow(size_t end, const SymbolNode& node, const char* key) {
  OptionalInts values;
  const auto text = node.attrs.find(key);
  if (text == node.attrs.end() || !ParseField(text->second, values)) Fail("it lacks {}", key);
  Places places;
  for (const auto& value : values) {
    if (!value || *value < 0 || static_cast<size_t>(*value) >= end) FailAsUnfitPorts();
    places.push_back(*value);
  }
  return places;
}

}  // namespace

ForeachPorts::ForeachPorts(const SymbolNode& node) {
  const auto add = [&](const char* key) {
    const Places places = PlacesBelow(node.inputs.size(), node, key);
    variables.insert(variables.end(), places.begin(), places.end());
    return places.size();
  };
  data_count = add("in_data_locs");
  state_count = add("in_state_locs");
  add("remain_locs");
  if (node.subgraphs.size() != 1 || data_count == 0 || variables.size() != node.inputs.size() ||
      node.subgraphs[0].heads.size() < state_count) {
    FailAsUnfitPorts();
  }
}

WhilePorts::WhilePorts(const SymbolNode& node)
    : condition_inputs(PlacesBelow(node.inputs.size(), node, "cond_input_locs")),
      body_inputs(PlacesBelow(node.inputs.size(), node, "func_input_locs")),
      states(PlacesBelow(body_inputs.size(), node, "func_var_locs")) {
  const auto text = node.attrs.find("max_iterations");
  const auto steps = text != node.attrs.end() ? ParseNumber<int64_t>(text->second) : std::nullopt;
  if (!steps) Fail("it lacks max_iterations");
  most_steps = *steps;
  if (node.subgraphs.size() != 2 || node.subgraphs[0].heads.size() != 1 ||
      node.subgraphs[1].heads.size() < states.size()) {
    FailAsUnfitPorts();
  }
}

std::vector<Places> CondPorts(const SymbolNode& node) {
  if (node.subgraphs.size() != 3 || node.subgraphs[0].heads.size() != 1 ||
      node.subgraphs[1].heads.size() != node.subgraphs[2].heads.size()) {
    FailAsUnfitPorts();
  }
  return {PlacesBelow(node.inputs.size(), node, "cond_input_locs"),
          PlacesBelow(node.inputs.size(), node, "then_input_locs"),
          PlacesBelow(node.inputs.size(), node, "else_input_locs")};
}

}  // namespace requant::mxnet
