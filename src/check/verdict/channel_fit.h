#pragma once

// A quantized model may scale and shift the channels of its inner tensors, and undo that in the
// next layer. So its tensors are held against float's after fitting a line to each channel.

#include <optional>
#include <vector>

#include "requant/plugin/op_attrs.h"

namespace requant {

/// Some of a float tensor's values: the same places of each channel, and of any tensor of its size.
struct ChannelSample {
  /// Takes the channels to follow each other in row-major order, in runs of `run` elements.
  ChannelSample(const Tensor& tensor, int64_t channel_count, int64_t run);

  int64_t channels;
  int64_t tensor_size;
  std::vector<float> values;  ///< Place by place.
};

/// y = gain * x + offset.
struct Line {
  double gain = 1;
  double offset = 0;
};

/// Least squares for each channel of two tensors, x and y.
class ChannelFit {
 public:
  /// Passes over tensors that differ in size, and values that are not finite.
  void Add(const ChannelSample& x, const ChannelSample& y);

  /// The identity for a channel that shows no rising line.
  std::vector<Line> Lines(bool with_offset) const;
  /// The energy of y over that of what the lines leave unexplained, in dB. Nothing if there are too
  /// few values to tell.
  std::optional<double> Sqnr(bool with_offset) const;

 private:
  struct Sums {
    Sums AboutMean() const;

    double count = 0;
    double x = 0;
    double y = 0;
    double xx = 0;
    double xy = 0;
    double yy = 0;
  };

  std::vector<Sums> sums_;
};

/// Corrects the gains of a layer's input channels by its int8 weights, which were divided by them.
/// The weights show them more exactly than noisy data does.
void RefineGains(const Tensor& float_weight, const Tensor& codes, const WeightInfo& info,
                 std::vector<Line>& lines);

}  // namespace requant
