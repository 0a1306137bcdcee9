#pragma once

#include <optional>
#include <vector>

#include "core/encoding.h"
#include "graph_pass/analysis/layer_view.h"
#include "graph_pass/quantize/nearest_codes.h"
#include "quantize/statistics/input_moments.h"

namespace requant {

/// Rounds weights one after the other, and lets those not yet rounded make up for each error, as
/// far as their inputs go together. This is the method of GPTQ (Frantar et al., 2022).
class Gptq {
 public:
  /// Nothing if the moments are unusable, as after a NaN in the data.
  /// Each column of the data has become (x - centre) * gain since. Without `has_bias`, nothing
  /// will make up for the mean of the error, and so that counts too. Each variance is raised by
  /// the share `doubt`, for data that may be unlike the samples.
  static std::optional<Gptq> For(const InputMoments::Block& block, int64_t count,
                                 const ChannelScaling& columns, bool has_bias, double doubt = 0);

  /// What rounding does to a result.
  struct Loss {
    double mean = 0;
    double variance = 0;
  };

  /// Takes the block's part of a row.
  Loss Round(const float* weights, const Encoding& encoding, const WeightGrid& grid,
             int8_t* codes) const;

  /// Likewise for any codes. `round(i, target)` chooses that of weight i, and returns its value.
  template <class Rounding>
  Loss RoundBy(const float* weights, const Rounding& round) const {
    std::vector<float> targets(weights, weights + means_.size());
    Loss loss;
    for (int64_t i = 0; i < static_cast<int64_t>(targets.size()); ++i) {
      const float error = weights[i] - round(i, targets[i]);
      const double miss = error + (targets[i] - weights[i]);
      loss.mean += error * means_[i];
      loss.variance += miss * miss * variances_[i];
      HandOn(i, error, targets.data());
    }
    return loss;
  }

 private:
  /// Adds its share of weight i's error to each later target.
  void HandOn(int64_t i, float error, float* targets) const;

  std::vector<double> means_;
  /// Of what the later inputs do not explain of each.
  std::vector<double> variances_;
  /// Row i, right of the diagonal: how much of weight i's error each later weight takes on.
  std::vector<float> shares_;
};

}  // namespace requant
