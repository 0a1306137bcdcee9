// The type and the range of each tensor that is held as codes.

#include <set>

#include "graph/rewrite.h"
#include "quantize/recipe/edit.h"
#include "quantize/steps.h"

namespace requant {
namespace {

/// The activations that the chosen nodes read or write as codes, in the graph's order.
std::set<Edge> QuantizedTensors(const Graph& graph, const Schemes& schemes) {
  std::set<Edge> tensors;
  for (int id = 0; id < graph.size(); ++id) {
    if (schemes[id] != Scheme::kPerTensor) continue;
    for (int index = 0; index < graph.nodes[id].num_outputs; ++index) tensors.insert({id, index});
    for (const Edge input : schemes.CodeInputs(id)) {
      if (!graph.producer(input).is_parameter) tensors.insert(input);
    }
  }
  return tensors;
}

std::optional<int> SoleReaderOfCodes(const std::vector<int>& readers, const Schemes& schemes) {
  const auto reads_codes = [&](int id) { return schemes[id] == Scheme::kPerTensor; };
  if (std::count_if(readers.begin(), readers.end(), reads_codes) != 1) return std::nullopt;
  return *std::find_if(readers.begin(), readers.end(), reads_codes);
}

bool IsHeldAsBytes(Edge tensor, const Readers& readers, const Schemes& schemes) {
  return (schemes[tensor.node] == Scheme::kPerTensor && !schemes.GivesAccumulators(tensor.node)) ||
         std::any_of(readers.of(tensor).begin(), readers.of(tensor).end(),
                     [&](int id) { return schemes[id] == Scheme::kPerTensor; });
}

}  // namespace

Recipe CheckStatistics(const Job& job, Recipe recipe) {
  if (!job.ranges.calibrates()) return recipe;
  // A value that is not finite spreads, so only the first tensor that has one is named.
  std::optional<std::string> first;
  for (const Edge tensor : QuantizedTensors(job.graph, Schemes(job, Settle(job, recipe)))) {
    const std::string name = job.graph.TensorName(tensor);
    const Histogram& seen = EntryOf(job.statistics.tensors, name);
    if (seen.other_count() == 0) continue;
    if (!first) {
      first = name;
      recipe.warnings.push_back(
          Format("the tensor '{}' had {} value(s) that are NaN or infinite; ranges leave them out",
                 name, seen.other_count()));
    }
    if (seen.finite_count() == 0) {
      Fail(ErrorKind::kInvalidInput,
           "the tensor '{}' was always NaN or infinite, and so has no range. Such values first "
           "appear in '{}': check the calibration data and the parameters",
           name, *first);
    }
  }
  return recipe;
}

/// The ranges that the recipe has already come before the method's.
Recipe ChooseTensors(const Job& job, Recipe recipe) {
  const Graph& graph = job.graph;
  const TargetTraits& target = job.target;
  const Schemes schemes(job, recipe);
  const std::set<Edge> tensors = QuantizedTensors(graph, schemes);
  const Readers& readers = job.readers;
  const Ranges preset = std::exchange(recipe.ranges, {});
  const DType byte_type = target.has_zero_points ? DType::kUint8 : DType::kInt8;
  const auto form_of = [&](std::optional<int> id) { return id ? schemes.FormOf(*id) : nullptr; };
  const auto range_after = [&](int id) {
    return RangeIn(recipe.ranges, graph.TensorName({id, 0}));
  };
  std::vector<int> unrounded_inputs(graph.size());
  recipe.tensors.clear();
  // Backwards, so that a reader's range is there before its input may take it.
  for (auto tensor = tensors.rbegin(); tensor != tensors.rend(); ++tensor) {
    const std::string name = graph.TensorName(*tensor);
    const bool is_sums = schemes.GivesAccumulators(tensor->node);
    const std::optional<int> sole = readers.Sole(*tensor);
    // Float readers take accumulators as they are, and so do not count.
    const std::optional<int> adder = is_sums && target.shares_accumulators
                                         ? SoleReaderOfCodes(readers.of(*tensor), schemes)
                                         : sole;
    TensorRecipe choice{byte_type, is_sums && !target.gives_float(graph.producer(*tensor))};
    std::optional<Range> range;
    if (is_sums && form_of(adder) != nullptr && ReadsAccumulators(*form_of(adder)) &&
        unrounded_inputs[*adder]++ < target.most_unrounded_inputs) {
      // They go unrounded only to a reader with a fixed range.
      if (range_after(*adder)) choice.dtype = DType::kInt32;
    } else if (form_of(sole) != nullptr && SharesRangeWithInputs(*form_of(sole)) &&
               !job.ranges.Given(name)) {
      // No code is spent on what a ReLU drops, and a concat's parts need no second rounding.
      range = range_after(*sole);
      choice.borrows_range = range.has_value();
    }
    if (!range) range = RangeIn(preset, name);
    if (!range) range = job.ranges.Unclipped(name);
    if (range) SetRange(recipe.ranges, name, *range);
    if (choice.dtype == DType::kInt8 && range && range->min >= 0) choice.dtype = DType::kUint8;
    recipe.tensors[name] = choice;
  }
  for (int id = 0; id < graph.size(); ++id) {
    if (schemes[id] != Scheme::kInt16) continue;
    // A tensor that is also read in 8 bits keeps that range.
    const std::string name = graph.TensorName(graph.nodes[id].inputs[0]);
    if (IsHeldAsBytes(graph.nodes[id].inputs[0], readers, schemes)) continue;
    recipe.tensors[name] = {DType::kInt16};
    if (const auto range = job.ranges.ForInt16(name)) SetRange(recipe.ranges, name, *range);
  }
  return recipe;
}

}  // namespace requant
