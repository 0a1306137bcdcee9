#pragma once

// The quantizer's fitted constants. None follows from arithmetic: each was chosen by measuring.

#include <cstddef>
#include <cstdint>

namespace requant::tuning {

// ---- Time, in int8 multiply-adds, of which one takes 0.01 ns with AVX2 ----

inline constexpr double kFloatMultiplyAdd = 2.5;
inline constexpr double kInt16MultiplyAdd = 2.2;
inline constexpr double kDepthwiseMultiplyAdd = 3.5;
/// Over the line above.
inline constexpr double kInt16Depthwise = 1.4;
// These are for each element.
inline constexpr double kEpilogue = 12;
inline constexpr double kOnCodes = 12;
inline constexpr double kOnFloats = 25;
inline constexpr double kFloatFunction = 80;
inline constexpr double kConversion = 20;
// These are for each element of a layer that does them itself.
inline constexpr double kFusedFunction = 18;
inline constexpr double kFusedConversion = 6;

// ---- The mode `smart` ----

/// A run of int8 nodes stays in float if it is so much slower, and has so many elements.
inline constexpr double kLeastLossOfSlowPart = 1e6;
inline constexpr double kLeastElementsOfSlowPart = 1e4;
inline constexpr int64_t kLeastSizeOfInt8Table = 1 << 16;
/// An embedding reads the codes of the layer that shares its table, if they keep this much of it.
inline constexpr double kLeastSqnrOfTiedTableDb = 25;

// ---- Ranges ----

/// Normally distributed data keeps 40 dB. A layer with less than this takes ranges by row.
inline constexpr double kLeastSqnrOfOneRangeDb = 36;
/// A depthwise layer takes int16 data if 8 bits would leave its channels less than this.
inline constexpr double kLeastSqnrOfChannelsDb = 20;
/// With narrow data, the range of int16 data is so many times the extremes that were seen.
inline constexpr float kInt16HeadroomForNarrowData = 4;
/// In its data's range a leaky ReLU rounds no second time, which is worth steps so much coarser.
inline constexpr float kMostCoarsening = 1.4F;
/// The ratio of the steps around a PReLU is mostly rounded down, since that clips only negative
/// values, which count for little.
inline constexpr float kRoundingOfStepRatio = 0.25F;

// ---- Equalization ----

/// A channel keeps headroom of spread ^ (2 / ln(samples) - this * ln(pixels)): the largest of n
/// samples grows as ln n, and among many pixels a clipped one matters less.
inline constexpr double kHeadroomSavedByPixels = 0.03;
/// A channel's extreme over its typical peak, where the samples cannot show it.
inline constexpr double kUsualSpread = 4;
/// With narrow data a channel may reach so many times the largest value that it had.
inline constexpr float kHeadroomForNarrowData = 3;
/// In an image a channel gains pixels ^ this more than its weights would allow, since they are
/// rounded for many windows, and its data has longer tails.
inline constexpr double kGainByPixels = 0.08;
/// Without a reader that says what a channel is worth, it may just have been quiet in calibration.
inline constexpr float kMostBlindGain = 16;
inline constexpr float kMostGain = 1024;
/// A channel that gets a range of its own in 16 bits keeps this factor free.
inline constexpr float kHeadroomOfInt16Channel = 8;
/// Scaling a layer's data by itself takes time, and so some channel must gain this much.
inline constexpr float kLeastGainOfInput = 8;
/// SmoothQuant takes one too, and must lower the error's energy by this factor.
inline constexpr double kLeastGainOfSmoothing = 1.4;

// ---- 4-bit weights ----

/// With its 16-bit grid, a group takes 4.5 bits a weight.
inline constexpr int kWeightGroup = 32;
/// The search for a group's scale goes down to this share of the one that clips nothing.
inline constexpr float kLeastShareOfGroupRange = 0.75F;
/// GPTQ's damping. Errors of 4 bits are large, and should not be pushed where only the samples are
/// quiet. It lowers SmolLM2's KL divergence on another kind of text from 0.132 to 0.126.
inline constexpr double kDampingOfGroups = 0.15;
/// Matrices that have the same role are measured in at most so many parts.
inline constexpr size_t kMostPartsOfRole = 6;
/// A matrix keeps 8 bits if each of its weights causes so many times the mean noise.
inline constexpr double kLeastNoiseOfWideWeights = 2;
/// Above this KL divergence of tokens, more matrices get 8 bits.
inline constexpr double kAimOfDivergence = 0.15;
/// So many of the weights in groups have 4 bits at least, and in a damaged model the second share.
inline constexpr double kLeastShareOfNarrowWeights = 2.0 / 3;
inline constexpr double kLeastShareOfNarrowWeightsInNeed = 0.5;

// ---- Recurrent layers ----

/// The product with the data stays in float if the state is so many times as wide, and rounding
/// could move a gate so far. A gate goes from nearly shut to nearly open within 4.
inline constexpr int64_t kLeastUnitsPerInput = 3;
inline constexpr double kMostGateError = 0.25;

// ---- Repair ----

/// Float multiply-adds that measuring may take: some seconds, and more for a model that needs it.
inline constexpr double kMeasuringWork = 3e11;
inline constexpr double kMeasuringWorkInNeed = 8e11;
/// A tensor is clipped only if it causes this share of the error.
inline constexpr double kLeastShareToClip = 0.02;
inline constexpr size_t kMostClippingTrials = 48;
/// A few batches out of many lack the peaks that the ranges are there for.
inline constexpr size_t kBatchesForClipping = 16;
/// Of the noise of 8-bit data, so much is taken to be left with 16 bits.
inline constexpr double kInt16Share = 1e-3;
/// Of the noise of weights that are rounded to their nearest codes, about this much is left by
/// GPTQ.
inline constexpr double kGptqShare = 0.4;
/// A cheap remedy must gain so much, and all of them together may cost so much time.
inline constexpr double kLeastGainDb = 0.2;
inline constexpr double kMostSlowdown = 1.05;
inline constexpr double kGoodEnoughDb = 40;
inline constexpr size_t kMostCheapRemedies = 32;
/// A model is repaired towards this. That may cost kMostSlowdown once more, or below the second
/// figure the third.
inline constexpr double kAimDb = 24;
inline constexpr double kPoorDb = 20;
inline constexpr double kMostSlowdownOfPoor = 1.2;
/// In a model that is damaged or below this, it may cost any time, and layers may go to float.
inline constexpr double kSqnrForFloatLayersDb = 15;
/// Beyond what it takes to get there, each float layer must gain so much.
inline constexpr double kLeastGainOfFloatLayerDb = 0.7;
/// Since its last bits depend on the CPU, each float layer counts as this share of the time
/// besides.
inline constexpr double kPriceOfFloatLayer = 0.1;
/// Each round builds a model that aims so much higher at least, and is kept if it gains the second
/// figure.
inline constexpr double kLeastStepDb = 3;
inline constexpr double kLeastGainOfRoundDb = 1;
inline constexpr int kMostRounds = 4;
/// A round looks at so many tensors, since each costs a walk over the graph.
inline constexpr size_t kMostRemedies = 256;
/// Below this, a model is also built without SmoothQuant.
inline constexpr double kSqnrToDoubtSmoothingDb = 30;

}  // namespace requant::tuning
