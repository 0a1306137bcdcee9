#include "quantize/steps.h"

#include <utility>

namespace requant {
namespace {

struct RecipeStep {
  Stage stage;
  Recipe (*run)(const Job&, Recipe);
  /// The technique that it belongs to, if it does not always run.
  bool Techniques::*needs = nullptr;
};

// clang-format off
constexpr RecipeStep kRecipeSteps[] = {
    {Stage::kDraft,  MarkQuantizable},             // Every operator with the tag starts in int8,
    {Stage::kDraft,  ApplyExclusions},             // but for those that the user names,
    {Stage::kDraft,  KeepToTarget},                // that the target cannot run,
    {Stage::kDraft,  RequireQuantizedForms},       // whose attributes or inputs do not allow it,
    {Stage::kDraft,  KeepUnseenInFloat},           // whose data calibration has not shown,
    {Stage::kDraft,  KeepIndicesAndMasksInFloat},  // that any rounding would harm,
    {Stage::kDraft,  KeepFilterBanksInFloat},      // whose quiet bands a logarithm brings out,
    {Stage::kDraft,  KeepCachedAttentionInFloat},  // whose ranges would span a whole cache,
    {Stage::kDraft,  KeepComparedInFloat},         // whose results must not tie,
    {Stage::kDraft,  DropSlowParts},               // or that would only be slower.
    {Stage::kDraft,  CheckStatistics},
    {Stage::kDraft,  ChooseRecurrentLayers},
    {Stage::kDraft,  ChooseInt16ForDepthwise, &Techniques::int16},
    {Stage::kDraft,  ChooseWeightGroups},

    // repair/persist.h may edit the draft further, once a model has been built and checked.
    {Stage::kRepair, WidenSensitiveWeights},
    {Stage::kRepair, RepairCheaply, &Techniques::repair},

    {Stage::kSettle, ChooseRowRanges},
    {Stage::kSettle, DropUnlinked},
    {Stage::kSettle, ChooseTensors},

    {Stage::kEqualize, EqualizeChannels, &Techniques::equalization},
    {Stage::kEqualize, EqualizeInputs, &Techniques::equalization},
    {Stage::kEqualize, ScaleDepthwiseChannels, &Techniques::equalization},
    {Stage::kEqualize, ApplySmoothQuant, &Techniques::smoothquant},

    {Stage::kFinish, ApproximateActivations},
    {Stage::kFinish, IgnorePadding},
    {Stage::kFinish, SplitRecurrentStacks},
};
// clang-format on

}  // namespace

Recipe RunSteps(const Job& job, Recipe recipe, Stage first, Stage last) {
  for (const RecipeStep& step : kRecipeSteps) {
    const bool is_wanted =
        step.needs == nullptr || (job.techniques.*step.needs && job.ranges.calibrates());
    if (is_wanted && step.stage >= first && step.stage <= last) {
      recipe = step.run(job, std::move(recipe));
    }
  }
  return recipe;
}

}  // namespace requant
