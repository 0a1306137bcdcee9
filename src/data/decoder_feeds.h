#pragma once

// What a decoder takes beside its token ids, under the names that exporters give it.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "requant/data.h"
#include "requant/decoder.h"
#include "requant/session.h"
#include "requant/state.h"

namespace requant {

/// The outputs that hold a decoder's keys and values.
std::set<std::string> CacheOutputs(const Model& model);

/// Turns batches of token ids into whole feeds. Other models' batches pass as they are.
class DecoderFeeds {
 public:
  explicit DecoderFeeds(const Model& model);

  /// The inputs that it can make.
  std::set<std::string> made_inputs() const;
  /// Whether a batch may become several.
  bool takes_steps() const { return has_branches_ || takes_one_token_; }

  /// Begins a batch. Its memory must last until Next gives nothing.
  void Start(Batch batch);
  /// The batch with an empty cache. If the model has other layers for a filled one, or takes one
  /// token a run, further batches follow: a token each, with the cache that the model has made.
  std::optional<Batch> Next();

 private:
  /// The part of a feed from token `done_` up to `end`.
  Feed Tokens(Feed feed, int64_t end) const;
  void Advance(const Feed& feed);

  Model model_;
  DecoderInputs inputs_;
  std::vector<StatePair> cache_;
  bool has_branches_ = false;
  bool takes_one_token_ = false;

  std::optional<Batch> batch_;
  int64_t done_ = 0;
  Feed state_;
  std::optional<Session> session_;
};

}  // namespace requant
