#include "quantize/ranges/tensor_ranges.h"

#include "check/verdict/verdict.h"
#include "graph/rewrite.h"
#include "operator/elementwise/elementwise.h"
#include "quantize/ranges/choose_range.h"
#include "quantize/ranges/narrow_range.h"
#include "quantize/statistics/coverage.h"

namespace requant {
namespace {

std::optional<kernel::Function> FunctionOfTable(const Node& node) {
  const std::optional<kernel::Unary> unary = UnaryOf(node);
  if (unary && !UnaryTwin(node, *unary).Is("_requant_quantized_table")) return std::nullopt;
  return FunctionIfAny(node);
}

bool HandsPositivesOn(const Node& node) {
  const std::optional<kernel::Unary> unary = UnaryOf(node);
  return unary && (unary->name() == "leaky" || unary->name() == "elu") && unary->alpha() >= 0 &&
         unary->alpha() <= 1;
}

}  // namespace

TensorRanges::TensorRanges(const Graph& graph, const Statistics& statistics,
                           const QuantizeOptions& options)
    : statistics_(statistics),
      options_(options),
      effective_samples_(EffectiveSamples(graph, statistics)) {
  // In its data's range such a table rounds no second time, which is worth steps so much coarser.
  constexpr float kMostCoarsening = 1.4F;
  if (options.method != CalibrationMethod::kAuto) return;
  const Readers readers(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const std::string result = graph.TensorName({id, 0});
    if (node.inputs.size() != 1 || readers.Sole(node.inputs[0]) != id) continue;
    const std::string data = graph.TensorName(node.inputs[0]);
    if (statistics.tensors.count(data) == 0 || statistics.tensors.count(result) == 0 ||
        statistics.inputs.count(data) > 0) {
      continue;
    }
    if (const auto function = FunctionOfTable(node)) functions_[data] = *function;
    if (!HandsPositivesOn(node)) continue;
    const Range in = Choose(data);
    const Range out = Choose(result);
    if (in.max - in.min > (out.max - out.min) * kMostCoarsening) continue;
    chosen_[data] = chosen_[result] = in;
    tied_.insert({data, result});
  }
}

bool TensorRanges::calibrates() const {
  return options_.method != CalibrationMethod::kNone && statistics_.samples > 0;
}

bool TensorRanges::is_narrow() const { return effective_samples_ < kEnoughSamples; }

Range TensorRanges::Choose(const std::string& tensor) const {
  const Histogram& seen = EntryOf(statistics_.tensors, tensor);
  const auto table = functions_.find(tensor);
  const bool is_auto = options_.method == CalibrationMethod::kAuto;
  // What is rare in narrow data may be common elsewhere.
  const CalibrationMethod method =
      is_auto && is_narrow() ? CalibrationMethod::kNaive : options_.method;
  const Range range =
      table != functions_.end() ? RangeAheadOf(table->second, seen) : ChooseRange(seen, method);
  // Without zero points, a range wastes too many of its steps already, unless much is unseen.
  const bool widens = is_auto && (TraitsOf(options_.target).has_zero_points || is_narrow()) &&
                      statistics_.inputs.count(tensor) == 0;
  if (!widens) return range;
  return WithRoomForUnseen(seen, range, effective_samples_,
                           statistics_.samples / effective_samples_);
}

Range TensorRanges::Chosen(const std::string& tensor) const {
  const auto [entry, is_new] = chosen_.try_emplace(tensor);
  if (is_new) entry->second = Choose(tensor);
  return entry->second;
}

std::optional<Range> TensorRanges::Given(const std::string& tensor) const {
  const auto given = options_.ranges.find(tensor);
  if (given == options_.ranges.end()) return std::nullopt;
  return Range{given->second.first, given->second.second};
}

std::optional<Range> TensorRanges::Roomy(const std::string& tensor) const {
  const std::optional<Range> given = Given(tensor);
  if (!calibrates()) return given;
  // A range that was narrowed and saved must give the same model when it is read back.
  return given && !IsNarrowed(*given, Chosen(tensor)) ? *given : Chosen(tensor);
}

bool TensorRanges::MayNarrow(const std::string& tensor) const {
  return !is_narrow() && !Given(tensor) && statistics_.inputs.count(tensor) == 0 &&
         tied_.count(tensor) == 0;
}

}  // namespace requant
