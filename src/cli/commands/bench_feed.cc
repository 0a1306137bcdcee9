#include "commands/bench_feed.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "commands/model_files.h"
#include "requant/convert.h"
#include "requant/decoder.h"
#include "requant/error.h"

namespace requant::cli {
namespace {

/// An open batch counts as 1.
bool HasShapeForRandomValues(const TensorInfo& input) {
  if (!input.shape) return false;
  const Shape& shape = *input.shape;
  return shape.rank() == 0 || std::count(shape.begin() + 1, shape.end(), Shape::kOpen) == 0;
}

/// The positions from `first` on, where the given ones repeat without end.
Tensor RepeatedTokens(const Tensor& tokens, int64_t first, int64_t count) {
  Shape shape = tokens.shape();
  const int64_t length = std::exchange(shape[1], count);
  Tensor part(tokens.dtype(), shape);
  const size_t bytes = shape.size(2, shape.rank()) * SizeOf(tokens.dtype());
  for (int64_t place = 0; place < shape[0] * count; ++place) {
    const int64_t from = place / count * length + (first + place % count) % length;
    std::memcpy(static_cast<char*>(part.raw()) + place * bytes,
                static_cast<const char*>(tokens.raw()) + from * bytes, bytes);
  }
  return part;
}

}  // namespace

BenchFeed::BenchFeed(const Model& model, Feed given, std::optional<int> cache)
    : decoder_(model), first_cache_(cache), feed_(std::move(given)) {
  const std::vector<std::string> needed = DataInputs(model);
  if (auto unnamed = feed_.extract("")) {
    feed_[needed.size() == 1 ? needed[0] : OnlyInput(model, "--input")] = unnamed.mapped();
  }
  const std::string& tokens = decoder_.tokens();
  const std::vector<StatePair> pairs =
      tokens.empty() ? std::vector<StatePair>() : FindStatePairs(model);
  for (const StatePair& pair : pairs) cache_inputs_.insert(pair.input);
  if (cache && pairs.empty()) {
    throw Error(
        "--cache needs a decoder, which takes token ids and a cache such as past_key_values.0.key. "
        "Leave the flag out for this model");
  }

  std::vector<TensorInfo> random;
  for (TensorInfo input : model.inputs()) {
    if (cache && input.name == tokens) {
      if (!input.shape) input.shape = Shape{1, Shape::kOpen};
      Shape& shape = *input.shape;
      takes_one_token_ = shape.rank() > 1 && std::exchange(shape[1], 1) == 1;
    }
    const bool is_random = cache_inputs_.count(input.name) != 0
                               ? HasShapeForRandomValues(input)
                               : std::count(needed.begin(), needed.end(), input.name) != 0;
    if (is_random && feed_.count(input.name) == 0) random.push_back(input);
  }
  feed_.merge(RandomFeed(random));
  if (tokens.empty()) return;

  tokens_ = feed_.at(tokens).As(Layout::kRowMajor);
  if (tokens_.shape().rank() < 2 || tokens_.shape()[1] == 0) {
    throw Error(fmt::format("the tokens in '{}' are {}. Give at least one, as (sequences, tokens)",
                            tokens, ToString(tokens_.shape())));
  }
  feed_.merge(InitialState(model, pairs, feed_));
  if (!pairs.empty()) {
    const Shape& shape = feed_.at(pairs[0].input).shape();
    past_ = shape.rank() > 2 ? shape[shape.rank() - 2] : 0;
  }
  decoder_.Complete(feed_, past_);
}

void BenchFeed::SetTokens(int64_t count) {
  feed_[decoder_.tokens()] = RepeatedTokens(tokens_, past_, count);
  for (const TensorInfo& input : decoder_.derived()) feed_.erase(input.name);
  decoder_.Complete(feed_, past_);
}

void BenchFeed::FillCache(StatefulSession& session) {
  while (past_ < first_cache_.value_or(0)) {
    SetTokens(takes_one_token_ ? 1 : first_cache_.value_or(0) - past_);
    session.Run(feed_);
    Advance();
  }
  SetTokens(1);
}

void BenchFeed::Advance() {
  if (!first_cache_) return;
  for (const std::string& input : cache_inputs_) feed_.erase(input);
  past_ += feed_.at(decoder_.tokens()).shape()[1];
  SetTokens(1);
}

}  // namespace requant::cli
