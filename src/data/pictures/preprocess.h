#pragma once

#include <optional>
#include <string>

#include "data/pictures/picture.h"
#include "requant/data.h"

namespace requant {

/// Whether any option differs from its default.
bool HasAny(const PictureOptions& options);

/// Turns pictures into samples for a model's one input.
class Preprocessor {
 public:
  /// Throws if the options contradict each other, or the model takes no pictures.
  Preprocessor(const Model& model, PictureOptions options);

  const std::string& input_name() const { return input_name_; }
  /// Gives float32 of shape [1, channels, height, width].
  Tensor Apply(const Picture& picture);

 private:
  void FollowDeclaredShape(const Shape& shape);
  void SetChannels(int channels);
  int ProbeChannels(const Picture& sized) const;
  Picture Sized(Picture picture) const;
  Tensor Normalized(const Picture& picture) const;

  PictureOptions options_;
  std::string input_name_;
  int channels_ = 0;
  /// Held only until the channels are known, so that the caller can free the weights.
  std::optional<Model> model_;
};

}  // namespace requant
