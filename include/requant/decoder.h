#pragma once

// Decoders: models that keep the keys and values of earlier tokens in a cache.

#include <cstdint>
#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/tensor.h"

namespace requant {

/// The inputs that data for calibrating or comparing must have. For a decoder, these are the token
/// ids and an encoder's result: its cache, mask and positions are made where the data lacks them.
std::vector<std::string> DataInputs(const Model& model);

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
