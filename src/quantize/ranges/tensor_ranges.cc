#include "quantize/ranges/tensor_ranges.h"

#include "check/verdict/verdict.h"
#include "graph/rewrite.h"
#include "operator/elementwise/elementwise.h"
#include "quantize/ranges/choose_range.h"
#include "quantize/ranges/clip_range.h"
#include "quantize/recipe/edit.h"
#include "quantize/statistics/coverage.h"
#include "quantize/tuning.h"

namespace requant {
namespace {

std::optional<kernel::Function> FunctionOfTable(const Node& node) {
  const std::optional<kernel::Unary> unary = UnaryOf(node);
  if (unary && !QuantizedUnary(node, *unary).Is("_requant_quantized_table")) return std::nullopt;
  return FunctionIfAny(node);
}

bool HandsPositivesOn(const Node& node) {
  const std::optional<kernel::Unary> unary = UnaryOf(node);
  return unary && (unary->name() == "leaky" || unary->name() == "elu") && unary->alpha() >= 0 &&
         unary->alpha() <= 1;
}

/// Where the positive results of a convolution arrive unchanged, if that is past a PReLU and
/// perhaps a max pooling.
std::optional<Edge> PastPrelu(const Graph& graph, const Readers& readers, int convolution) {
  const std::optional<int> prelu = readers.Sole({convolution, 0});
  if (!prelu || !graph.nodes[*prelu].Is("LeakyReLU") || UnaryOf(graph.nodes[*prelu]))
    return std::nullopt;
  const std::optional<int> next = readers.Sole({*prelu, 0});
  const bool pools =
      next && graph.nodes[*next].Is("Pooling") &&
      SharesRangeWithInputs(CallLike(graph.nodes[*next], "_contrib_quantized_pooling"));
  return Edge{pools ? *next : *prelu, 0};
}

float Reach(Range range) { return std::max(-range.min, range.max); }

}  // namespace

TensorRanges::TensorRanges(const Graph& graph, const Statistics& statistics,
                           const QuantizeOptions& options, const Techniques& techniques)
    : statistics_(statistics),
      options_(options),
      techniques_(techniques),
      effective_samples_(EffectiveSamples(graph, statistics)) {
  if (!techniques.function_ranges) return;
  const Readers readers(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    const std::string result = graph.TensorName({id, 0});
    if (node.Is("Convolution") && !TraitsOf(options.target).has_zero_points) {
      if (const auto past = PastPrelu(graph, readers, id))
        AlignSteps(result, graph.TensorName(*past));
    }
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
    if (in.max - in.min > (out.max - out.min) * tuning::kMostCoarsening) continue;
    chosen_[data] = chosen_[result] = in;
    tied_.insert({data, result});
  }
}

void TensorRanges::AlignSteps(const std::string& first, const std::string& second) {
  if (statistics_.tensors.count(first) == 0 || statistics_.tensors.count(second) == 0) return;
  const Range in = Choose(first);
  const Range out = Choose(second);
  if (in.min >= 0 || out.min >= 0 || Reach(out) > Reach(in) * tuning::kMostCoarsening) return;
  const float steps =
      std::max(1.0F, std::floor(Reach(in) / Reach(out) + tuning::kRoundingOfStepRatio));
  chosen_[first] = {-Reach(out) * steps, Reach(out) * steps};
  chosen_[second] = {-Reach(out), Reach(out)};
  tied_.insert({first, second});
}

bool TensorRanges::calibrates() const {
  return techniques_.range_method != CalibrationMethod::kNone && statistics_.samples > 0;
}

bool TensorRanges::stay_unknown() const {
  // With neither data nor ranges, the caller of ChooseRecipe sets a table later.
  return techniques_.range_method == CalibrationMethod::kNone ||
         (!calibrates() && !options_.ranges.empty());
}

bool TensorRanges::is_narrow() const { return effective_samples_ < kEnoughSamples; }

Range TensorRanges::Choose(const std::string& tensor) const {
  const Histogram& seen = EntryOf(statistics_.tensors, tensor);
  const auto table = functions_.find(tensor);
  // What is rare in narrow data may be common elsewhere.
  const CalibrationMethod method =
      techniques_.headroom && is_narrow() ? CalibrationMethod::kNaive : techniques_.range_method;
  const Range range =
      table != functions_.end() ? RangeAheadOf(table->second, seen) : ChooseRange(seen, method);
  // Without zero points, a range wastes too many of its steps already, unless much is unseen.
  const bool widens = techniques_.headroom &&
                      (TraitsOf(options_.target).has_zero_points || is_narrow()) &&
                      statistics_.inputs.count(tensor) == 0;
  if (!widens) return range;
  return WithHeadroom(seen, range, effective_samples_, statistics_.samples / effective_samples_);
}

Range TensorRanges::Chosen(const std::string& tensor) const {
  const auto [entry, is_new] = chosen_.try_emplace(tensor);
  if (is_new) entry->second = Choose(tensor);
  return entry->second;
}

std::optional<Range> TensorRanges::Given(const std::string& tensor) const {
  return RangeIn(options_.ranges, tensor);
}

std::optional<Range> TensorRanges::Unclipped(const std::string& tensor) const {
  const std::optional<Range> given = Given(tensor);
  if (!calibrates()) return given;
  // A range that was clipped and saved must give the same model when it is read back.
  return given && !IsClipped(*given, Chosen(tensor)) ? *given : Chosen(tensor);
}

std::optional<Range> TensorRanges::ForInt16(const std::string& tensor) const {
  if (Given(tensor) || !calibrates()) return Given(tensor);
  const Range seen = EntryOf(statistics_.tensors, tensor).extremes();
  const float factor = is_narrow() ? tuning::kInt16HeadroomForNarrowData : 1;
  return Range{std::max(seen.min * factor, -FLT_MAX), std::min(seen.max * factor, FLT_MAX)};
}

bool TensorRanges::MayClip(const std::string& tensor) const {
  return !is_narrow() && !Given(tensor) && statistics_.inputs.count(tensor) == 0 &&
         tied_.count(tensor) == 0;
}

}  // namespace requant
