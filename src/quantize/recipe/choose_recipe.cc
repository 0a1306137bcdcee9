#include "quantize/recipe/choose_recipe.h"

#include "graph/rewrite.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

/// The activations that the chosen nodes read or write as codes, in the graph's order.
std::set<Edge> QuantizedTensors(const Graph& graph, const Twins& twins) {
  std::set<Edge> tensors;
  for (int id = 0; id < graph.size(); ++id) {
    for (int index = 0; twins[id] && index < graph.nodes[id].num_outputs; ++index) {
      tensors.insert({id, index});
    }
    for (const Edge input : QuantizedInputs(graph, twins, id)) {
      if (!graph.producer(input).is_parameter) tensors.insert(input);
    }
  }
  return tensors;
}

std::optional<int> SoleReaderOfCodes(const std::vector<int>& readers, const Twins& twins) {
  const auto is_quantized = [&](int id) { return twins[id].has_value(); };
  if (std::count_if(readers.begin(), readers.end(), is_quantized) != 1) return std::nullopt;
  return *std::find_if(readers.begin(), readers.end(), is_quantized);
}

/// A value that is not finite spreads, so only the first tensor that has one is named.
void CheckFinite(const Graph& graph, const std::set<Edge>& tensors, const Statistics& statistics,
                 std::vector<std::string>& warnings) {
  std::optional<std::string> first;
  for (const Edge tensor : tensors) {
    const std::string name = graph.TensorName(tensor);
    const Histogram& seen = EntryOf(statistics.tensors, name);
    if (seen.other_count() == 0) continue;
    if (!first) {
      first = name;
      warnings.push_back(
          Format("the tensor '{}' had {} value(s) that are NaN or infinite; ranges leave them out",
                 name, seen.other_count()));
    }
    if (seen.finite_count() == 0) {
      Fail(
          "the tensor '{}' was always NaN or infinite, and so has no range. Such values first "
          "appear in '{}': "
          "check the calibration data and the parameters",
          name, *first);
    }
  }
}

}  // namespace

Recipe ChooseRecipe(const Graph& graph, const NodeChoice& nodes, const TargetTraits& target) {
  const Twins& twins = nodes.twins;
  Recipe recipe;
  for (int id = 0; id < graph.size(); ++id) {
    if (twins[id]) recipe.int8_nodes.insert(graph.nodes[id].name);
    if (nodes.by_rows[id]) recipe.row_nodes.insert(graph.nodes[id].name);
  }
  const std::set<Edge> tensors = QuantizedTensors(graph, twins);
  for (const Edge tensor : tensors) {
    TensorRecipe& choice = recipe.tensors[graph.TensorName(tensor)];
    const std::optional<Node>& writer = twins[tensor.node];
    choice.always_rounded =
        writer && GivesSums(*writer) && !target.gives_float(graph.producer(tensor));
    if (!target.has_zero_points) choice.dtype = DType::kInt8;
  }
  return recipe;
}

std::vector<std::string> CheckStatistics(const Graph& graph, const Twins& twins,
                                         const Statistics& statistics) {
  const std::set<Edge> tensors = QuantizedTensors(graph, twins);
  std::vector<std::string> warnings;
  CheckFinite(graph, tensors, statistics, warnings);
  return warnings;
}

void ChooseRanges(const Graph& graph, const Twins& twins, const TargetTraits& target,
                  const std::function<std::optional<Range>(const std::string&)>& range_of,
                  const Ranges& given, Recipe& recipe) {
  const std::set<Edge> tensors = QuantizedTensors(graph, twins);
  const Readers readers(graph);
  std::vector<int> unrounded_inputs(graph.size());
  // Backwards, so that a reader's range is there before its input may take it.
  for (auto tensor = tensors.rbegin(); tensor != tensors.rend(); ++tensor) {
    const std::optional<Node>& writer = twins[tensor->node];
    const bool is_sums = writer && GivesSums(*writer);
    const std::optional<int> sole = readers.Sole(*tensor);
    // Float readers take sums as they are, and so do not count.
    const bool gives_float = is_sums && target.has_row_ranges;
    const std::optional<int> adder =
        gives_float ? SoleReaderOfCodes(readers.of(*tensor), twins) : sole;
    const auto twin_of = [&](std::optional<int> id) {
      return id && twins[*id] ? &*twins[*id] : nullptr;
    };
    const Node* reader = twin_of(sole);
    const std::string name = graph.TensorName(*tensor);
    TensorRecipe& choice = recipe.tensors[name];
    if (is_sums && twin_of(adder) != nullptr && ReadsAccumulators(*twin_of(adder)) &&
        unrounded_inputs[*adder]++ < target.most_unrounded_inputs) {
      choice.dtype = DType::kInt32;
    } else if (reader != nullptr && SharesRangeWithInputs(*reader) && given.count(name) == 0) {
      // No code is spent on what a ReLU drops, and a concat's parts need no second rounding.
      choice.range = recipe.Of(graph.TensorName({*sole, 0})).range;
      choice.borrows_range = choice.range.has_value();
    }
    if (!choice.range) choice.range = range_of(name);
    // Sums go unrounded only to a reader with a fixed range.
    if (choice.dtype == DType::kInt32 && !recipe.Of(graph.TensorName({*adder, 0})).range) {
      choice.dtype = target.has_zero_points ? DType::kUint8 : DType::kInt8;
    }
    if (choice.dtype == DType::kInt8 && choice.range && choice.range->min >= 0)
      choice.dtype = DType::kUint8;
  }
}

}  // namespace requant
