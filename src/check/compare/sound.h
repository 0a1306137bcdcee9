#pragma once

#include "requant/tensor.h"

namespace requant {

/// Whether an output of a model that predicts lengths is a waveform for each sample.
bool IsWaveform(const Tensor& output);

/// The loudness of each frequency in each frame, as one list. A synthesizer's phase follows from
/// its pitch, so that the least error turns it, and nobody hears that.
Tensor Spectrogram(const Tensor& waveforms);

}  // namespace requant
