#include "data/decoder_feeds.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/dtype.h"
#include "data/batch_axes.h"
#include "requant/decoder.h"
#include "requant/plugin/format.h"
#include "requant/plugin/graph.h"

namespace requant {
namespace {

enum class Derived { kMask, kEncoderMask, kPositions, kCachePositions, kTokenTypes, kBranch };

std::optional<Derived> DerivedInput(const std::string& name) {
  static const std::map<std::string, Derived> kByName{
      {"attention_mask", Derived::kMask},
      {"decoder_attention_mask", Derived::kMask},
      {"encoder_attention_mask", Derived::kEncoderMask},
      {"position_ids", Derived::kPositions},
      {"cache_position", Derived::kCachePositions},
      {"token_type_ids", Derived::kTokenTypes},
      {"use_cache_branch", Derived::kBranch}};
  const auto found = kByName.find(name);
  return found != kByName.end() ? std::optional(found->second) : std::nullopt;
}

constexpr const char* kEncoderStates = "encoder_hidden_states";

/// Zeros would not show what a recurrent state holds, so those do not count.
std::vector<StatePair> CachePairs(const Model& model) {
  std::vector<StatePair> pairs = FindStatePairs(model);
  const auto is_other = [](const StatePair& pair) { return pair.input.rfind("past", 0) != 0; };
  pairs.erase(std::remove_if(pairs.begin(), pairs.end(), is_other), pairs.end());
  return pairs;
}

/// The extent of an axis, if the model fixes it.
std::optional<int64_t> FixedExtent(const TensorInfo& input, int axis) {
  if (!input.shape || input.shape->rank() <= axis || (*input.shape)[axis] == Shape::kOpen)
    return std::nullopt;
  return (*input.shape)[axis];
}

template <class Value>
Tensor Tabulated(int64_t rows, int64_t cols, const Value& value) {
  std::vector<int64_t> values;
  values.reserve(rows * cols);
  for (int64_t i = 0; i < rows * cols; ++i) values.push_back(value(i / cols, i % cols));
  return {{rows, cols}, values};
}

/// The mask that `feed` has, if it is one number for each of `rows` by at least `cols` tokens.
const Tensor* GivenMask(const Feed& feed, int64_t rows, int64_t cols) {
  for (const auto& [name, mask] : feed) {
    const Shape& shape = mask.shape();
    if (DerivedInput(name) == Derived::kMask && shape.rank() == 2 && shape[0] == rows &&
        shape[1] >= cols) {
      return &mask;
    }
  }
  return nullptr;
}

/// Padding takes no position.
Tensor PositionsOfTokens(const Feed& feed, int64_t rows, int64_t past, int64_t count) {
  const Tensor* mask = GivenMask(feed, rows, past + count);
  if (mask == nullptr)
    return Tabulated(rows, count, [&](int64_t, int64_t token) { return past + token; });
  std::vector<int64_t> before = mask->ToVector<int64_t>();
  const int64_t cols = mask->shape()[1];
  for (int64_t i = 0, real = 0; i < mask->size(); ++i) {
    if (i % cols == 0) real = 0;
    real += std::exchange(before[i], real) != 0 ? 1 : 0;
  }
  return Tabulated(rows, count,
                   [&](int64_t row, int64_t token) { return before[row * cols + past + token]; });
}

}  // namespace

std::set<std::string> CacheOutputs(const Model& model) {
  std::set<std::string> names;
  for (const StatePair& pair : CachePairs(model)) names.insert(pair.output);
  // The decoder for a first run gives a cache, and takes none.
  for (const Output& output : model.graph().outputs) {
    if (output.name.rfind("present.", 0) == 0) names.insert(output.name);
  }
  return names;
}

std::vector<std::string> DataInputs(const Model& model) {
  const std::set<std::string> made = DecoderFeeds(model).made_inputs();
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) {
    if (made.count(input.name) == 0) names.push_back(input.name);
  }
  return names;
}

DecoderInputs::DecoderInputs(const Model& model) {
  if (CacheOutputs(model).empty()) return;
  const std::vector<TensorInfo> inputs = model.inputs();
  const auto tokens = std::find_if(inputs.begin(), inputs.end(), [](const TensorInfo& input) {
    const bool are_ids = input.dtype && !IsFloating(*input.dtype) && !DerivedInput(input.name) &&
                         (!input.shape || input.shape->rank() == 2);
    return are_ids || input.name == "inputs_embeds";
  });
  if (tokens == inputs.end()) return;
  tokens_ = tokens->name;
  const bool has_encoder = std::any_of(inputs.begin(), inputs.end(), [](const TensorInfo& input) {
    return input.name == kEncoderStates;
  });
  for (const TensorInfo& input : inputs) {
    const std::optional<Derived> kind = DerivedInput(input.name);
    // A mask of more axes is added to the scores, in a form that only its exporter knows.
    if (!kind || (input.shape && input.shape->rank() > 2)) continue;
    if (kind != Derived::kEncoderMask || has_encoder) derived_.push_back(input);
  }
}

void DecoderInputs::Complete(Feed& feed, int64_t past) const {
  const int64_t rows = feed.at(tokens_).shape()[0];
  const int64_t count = feed.at(tokens_).shape()[1];
  const auto make = [&](const TensorInfo& input, Derived kind) -> Tensor {
    if (kind == Derived::kMask) {
      // A cache of fixed size has a mask of that size.
      return Tabulated(rows, FixedExtent(input, 1).value_or(past + count),
                       [&](int64_t, int64_t token) { return token < past + count ? 1 : 0; });
    }
    if (kind == Derived::kEncoderMask) {
      const auto states = feed.find(kEncoderStates);
      const bool is_given = states != feed.end() && states->second.shape().rank() > 1;
      return Tabulated(rows, is_given ? states->second.shape()[1] : 0,
                       [](int64_t, int64_t) { return 1; });
    }
    if (kind == Derived::kPositions) return PositionsOfTokens(feed, rows, past, count);
    if (kind == Derived::kCachePositions)
      return PositionsOfTokens({}, 1, past, count).Reshaped({count});
    if (kind == Derived::kTokenTypes)
      return Tabulated(rows, count, [](int64_t, int64_t) { return 0; });
    const bool is_scalar = input.shape && input.shape->rank() == 0;
    return {is_scalar ? Shape() : Shape{1}, std::vector<int64_t>{past > 0 ? 1 : 0}};
  };
  for (const TensorInfo& input : derived_) {
    const std::optional<Derived> kind = DerivedInput(input.name);
    if (kind && feed.count(input.name) == 0)
      feed[input.name] = make(input, *kind).As(input.dtype.value_or(DType::kInt64));
  }
}

DecoderFeeds::DecoderFeeds(const Model& model) : model_(model), inputs_(model) {
  if (inputs_.tokens().empty()) return;
  cache_ = CachePairs(model);
  for (const TensorInfo& input : model.inputs()) {
    if (input.name != inputs_.tokens()) continue;
    takes_one_token_ = !cache_.empty() && FixedExtent(input, 1) == 1;
  }
  for (const TensorInfo& input : inputs_.derived()) {
    has_branches_ = has_branches_ || DerivedInput(input.name) == Derived::kBranch;
  }
}

std::set<std::string> DecoderFeeds::made_inputs() const {
  std::set<std::string> names;
  for (const StatePair& pair : cache_) names.insert(pair.input);
  for (const TensorInfo& input : inputs_.derived()) names.insert(input.name);
  return names;
}

void DecoderFeeds::Start(Batch batch) {
  const auto tokens = batch.feed.find(inputs_.tokens());
  if (tokens != batch.feed.end() && tokens->second.shape().rank() < 2) {
    Fail(ErrorKind::kInvalidInput,
         "{}: the token ids in '{}' are {}. Give them as (sequences, tokens)", batch.origin,
         inputs_.tokens(), tokens->second.shape());
  }
  batch_ = std::move(batch);
  done_ = 0;
  state_.clear();
}

Feed DecoderFeeds::Tokens(Feed feed, int64_t end) const {
  const int64_t all = feed.at(inputs_.tokens()).shape()[1];
  for (auto& [name, tensor] : feed) {
    const std::optional<Derived> kind = DerivedInput(name);
    const int axis = kind == Derived::kCachePositions ? 0 : 1;
    const bool is_by_token = name == inputs_.tokens() || (kind && kind != Derived::kEncoderMask);
    if (!is_by_token || tensor.shape().rank() <= axis || tensor.shape()[axis] != all) continue;
    const int64_t first = kind == Derived::kMask ? 0 : done_;
    tensor = SamplesOf(tensor, axis, first, end - first);
  }
  if (done_ > 0) feed.erase("use_cache_branch");
  return feed;
}

void DecoderFeeds::Advance(const Feed& feed) {
  if (!session_) session_.emplace(model_, SessionOptions{1});
  std::map<std::string, Tensor> outputs;
  for (NamedTensor& output : session_->Run(feed)) outputs[output.name] = std::move(output.tensor);
  for (const StatePair& pair : cache_) {
    // With a filled cache, a merged decoder gives the encoder's keys and values as empty.
    const Tensor& next = outputs.at(pair.output);
    if (next.size() > 0) state_[pair.input] = next.Clone();
  }
}

std::optional<Batch> DecoderFeeds::Next() {
  if (!batch_ || batch_->feed.count(inputs_.tokens()) == 0)
    return std::exchange(batch_, std::nullopt);
  Batch& batch = *batch_;
  const auto given = std::find_if(cache_.begin(), cache_.end(), [&](const StatePair& pair) {
    return batch.feed.count(pair.input) > 0;
  });
  if (given != cache_.end()) {
    const Shape shape = batch.feed.at(given->input).shape();
    inputs_.Complete(batch.feed, shape.rank() > 2 ? shape[shape.rank() - 2] : 0);
    return std::exchange(batch_, std::nullopt);
  }

  // Each step is a run of its own, for one row of data to each layer.
  constexpr int64_t kMostSteps = 16;
  const int64_t all = batch.feed.at(inputs_.tokens()).shape()[1];
  const int64_t at_once = all - (has_branches_ ? std::min(all / 2, kMostSteps) : 0);
  const int64_t end = done_ > 0 || takes_one_token_ ? std::min(done_ + 1, all) : at_once;
  Batch step{Tokens(batch.feed, end), {}, batch.origin, batch.samples};
  if (end == all) step.labels = batch.labels;
  try {
    if (done_ == 0) state_ = InitialState(model_, cache_, step.feed);
    step.feed.insert(state_.begin(), state_.end());
    inputs_.Complete(step.feed, done_);
    if (end < all) Advance(step.feed);
  } catch (const Error& error) {
    Fail(ErrorKind::kInvalidInput, "{}: {}", step.origin, error.what());
  }
  done_ = end;
  if (end == all) batch_.reset();
  return step;
}

}  // namespace requant
