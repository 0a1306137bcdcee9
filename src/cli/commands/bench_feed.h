#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "requant/decoder.h"
#include "requant/model.h"
#include "requant/state.h"

namespace requant::cli {

/// The inputs of each run that `bench` makes: the given arrays, what follows from a decoder's
/// tokens, and random values for the rest. It keeps no hold on the model.
class BenchFeed {
 public:
  /// With `cache`, each run takes one more token, and a StatefulSession keeps the cache.
  BenchFeed(const Model& model, Feed given, std::optional<int> cache);

  /// Runs as many tokens as the cache must hold at first.
  void FillCache(StatefulSession& session);
  /// After a run on feed(), makes the feed for the next.
  void Advance();

  const Feed& feed() const { return feed_; }
  /// The positions in the cache.
  int64_t past() const { return past_; }
  const std::set<std::string>& cache_inputs() const { return cache_inputs_; }

 private:
  void SetTokens(int64_t count);

  DecoderInputs decoder_;
  std::set<std::string> cache_inputs_;
  std::optional<int> first_cache_;
  bool takes_one_token_ = false;
  Tensor tokens_;  // They repeat.
  Feed feed_;
  int64_t past_ = 0;
};

}  // namespace requant::cli
