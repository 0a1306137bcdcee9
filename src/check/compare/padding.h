#pragma once

// Padding is what an attention mask hides: the positions to which the first softmax that follows a
// mask gives no weight at all, from any query.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/executor.h"

namespace requant {

/// The padding of one batch.
class Padding {
 public:
  Padding() = default;
  /// `shares` is (samples or samples * heads, ..., queries, positions).
  Padding(const Tensor& shares, int64_t samples);

  /// The rows of a tensor that belong to no padding, with its rank and its last extent.
  /// Nothing if that is all of them, or if none of its other axes counts positions.
  std::optional<Tensor> LeftOutOf(const Tensor& values) const;

 private:
  int64_t samples_ = 0;
  int64_t positions_ = 0;
  std::vector<bool> hidden_;  // By sample, then by position. Empty if none is.
};

class PaddingFinder {
 public:
  PaddingFinder(const Graph& graph, int threads);

  /// Runs the model as far as that softmax, if it has one.
  Padding Find(const Feed& feed) const;
  /// Whether a node's positions are those of the keys, and not those of another sequence.
  bool Concerns(int node) const { return to_softmax_ && !is_foreign_[node]; }

 private:
  std::vector<bool> is_foreign_;
  std::map<std::string, int> batch_axes_;
  std::unique_ptr<Executor> to_softmax_;
};

}  // namespace requant
