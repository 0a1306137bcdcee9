#pragma once

// The steps that make a recipe. Each is a function from recipe to recipe.

#include "quantize/job.h"

namespace requant {

enum class Stage {
  kDraft,     ///< What may be quantized at all.
  kRepair,    ///< Edits the draft. To see what an edit leads to, it runs the next stage.
  kSettle,    ///< What follows from the draft. It is quick.
  kEqualize,  ///< Scales channels in the float graph, and keeps its results.
  kFinish,    ///< Gives the float graph the forms that suit the schemes.
};

/// Runs the steps of these stages. steps.cc lists them.
Recipe RunSteps(const Job& job, Recipe recipe, Stage first, Stage last);
inline Recipe Settle(const Job& job, const Recipe& draft) {
  return RunSteps(job, draft, Stage::kSettle, Stage::kSettle);
}

// recipe/choose_nodes.cc
Recipe MarkQuantizable(const Job& job, Recipe recipe);
Recipe ApplyExclusions(const Job& job, Recipe recipe);
Recipe KeepToTarget(const Job& job, Recipe recipe);
Recipe RequireQuantizedForms(const Job& job, Recipe recipe);
Recipe KeepUnseenInFloat(const Job& job, Recipe recipe);
Recipe KeepIndicesAndMasksInFloat(const Job& job, Recipe recipe);
Recipe KeepFilterBanksInFloat(const Job& job, Recipe recipe);
Recipe KeepCachedAttentionInFloat(const Job& job, Recipe recipe);
// recipe/avoid_ties.cc
Recipe KeepComparedInFloat(const Job& job, Recipe recipe);
// recipe/choose_int16.cc
Recipe ChooseInt16ForDepthwise(const Job& job, Recipe recipe);
// recipe/choose_rows.cc
Recipe ChooseRowRanges(const Job& job, Recipe recipe);
// recipe/choose_groups.cc
Recipe ChooseWeightGroups(const Job& job, Recipe recipe);
// recipe/smart_mode.cc
Recipe DropSlowParts(const Job& job, Recipe recipe);
Recipe DropUnlinked(const Job& job, Recipe recipe);
// recipe/choose_tensors.cc
Recipe CheckStatistics(const Job& job, Recipe recipe);
Recipe ChooseTensors(const Job& job, Recipe recipe);
// recipe/recurrent_layers.cc
Recipe ChooseRecurrentLayers(const Job& job, Recipe recipe);
Recipe SplitRecurrentStacks(const Job& job, Recipe recipe);
// recipe/float_nodes.cc
Recipe ApproximateActivations(const Job& job, Recipe recipe);
Recipe IgnorePadding(const Job& job, Recipe recipe);
// equalize/
Recipe EqualizeChannels(const Job& job, Recipe recipe);
Recipe EqualizeInputs(const Job& job, Recipe recipe);
Recipe ScaleDepthwiseChannels(const Job& job, Recipe recipe);
Recipe ApplySmoothQuant(const Job& job, Recipe recipe);
// repair/
Recipe WidenSensitiveWeights(const Job& job, Recipe recipe);
Recipe RepairCheaply(const Job& job, Recipe recipe);

}  // namespace requant
