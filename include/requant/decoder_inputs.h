#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/tensor.h"

namespace requant {

/// Makes what a decoder takes beside its tokens and its cache, such as the mask and the positions.
/// It knows them by the names that exporters give them, and keeps no hold on the model.
class DecoderInputs {
 public:
  explicit DecoderInputs(const Model& model);

  /// The input of token ids or their embeddings. Empty if the model is no decoder.
  const std::string& tokens() const { return tokens_; }
  /// The inputs that it can make.
  const std::vector<TensorInfo>& derived() const { return derived_; }

  /// Adds those that `feed` lacks, for its tokens after `past` positions in the cache.
  void Complete(Feed& feed, int64_t past) const;

 private:
  std::string tokens_;
  std::vector<TensorInfo> derived_;
};

}  // namespace requant
