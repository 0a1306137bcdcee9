#pragma once

// The quantizer's fitted constants. None follows from arithmetic: each was chosen by measuring.

#include <cstddef>
#include <cstdint>

namespace requant::tuning {

// ---- Time, in int8 multiply-adds, of which one takes 0.01 ns with AVX2 ----

inline constexpr double kFloatMultiplyAdd = 2.5;
// These are for each element.
inline constexpr double kEpilogue = 12;
inline constexpr double kOnCodes = 12;
inline constexpr double kOnFloats = 25;
inline constexpr double kFloatFunction = 80;
inline constexpr double kConversion = 20;

// ---- The mode `smart` ----

/// A run of int8 nodes stays in float if it is so much slower, and has so many elements.
inline constexpr double kLeastLossOfSlowPart = 1e6;
inline constexpr double kLeastElementsOfSlowPart = 1e4;
inline constexpr int64_t kLeastSizeOfInt8Table = 1 << 16;

// ---- Ranges ----

/// Normally distributed data keeps 40 dB. A layer with less than this takes ranges by row.
inline constexpr double kLeastSqnrOfOneRangeDb = 36;
/// In its data's range a leaky ReLU rounds no second time, which is worth steps so much coarser.
inline constexpr float kMostCoarsening = 1.4F;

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
/// An input takes a pass of its own, and so must gain this much.
inline constexpr float kLeastGainOfInput = 8;
/// SmoothQuant takes one too, and must lower the error's energy by this factor.
inline constexpr double kLeastGainOfSmoothing = 1.4;

// ---- Recurrent layers ----

/// The product with the data stays in float if the state is so many times as wide, and rounding
/// could move a gate so far. A gate goes from nearly shut to nearly open within 4.
inline constexpr int64_t kLeastUnitsPerInput = 3;
inline constexpr double kMostGateError = 0.25;

// ---- Repair ----

/// Float multiply-adds that measuring may take: some seconds, and with a goal about a minute.
inline constexpr double kMeasuringWork = 3e11;
inline constexpr double kMeasuringWorkForGoal = 2e12;
/// A tensor is clipped only if it causes this share of the error.
inline constexpr double kLeastShareToClip = 0.02;
inline constexpr size_t kMostClippingTrials = 48;
/// A few batches out of many lack the peaks that the ranges are there for.
inline constexpr size_t kBatchesForClipping = 16;
/// Of one range's noise, about this much is left with one for each row.
inline constexpr double kRowShare = 0.4;
/// Without a goal, a remedy must gain so much, and all together may cost so much time.
inline constexpr double kLeastGainDb = 0.2;
inline constexpr double kMostSlowdown = 1.05;
inline constexpr double kGoodEnoughDb = 40;
inline constexpr size_t kMostRemedies = 32;
/// A float layer is slow, and its last bits depend on the CPU. So only a model below the first
/// figure gets one, and for the second's gain.
inline constexpr double kSqnrForFloatLayersDb = 10;
inline constexpr double kLeastGainOfFloatLayerDb = 3;

}  // namespace requant::tuning
