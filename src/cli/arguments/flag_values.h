#pragma once

// Turns the words after flags into values. A malformed one throws UsageError.

#include <optional>
#include <string>
#include <vector>

#include "arguments/arguments.h"
#include "requant/data.h"

namespace requant::cli {

int ParseCount(const std::string& flag, const std::string& word, int least);

/// Reads words such as "data=1,3,224,224" and "1,3,224,224".
ShapesByName ParseShapes(const std::vector<std::string>& words);

/// The largest first extent, or 1 without shapes.
int LargestBatch(const ShapesByName& shapes);

struct PictureFlags {
  std::optional<std::string> preset;
  std::optional<std::string> resize;
  std::optional<std::string> crop;
  std::optional<std::string> letterbox;
  std::vector<std::string> mean;
  std::vector<std::string> std;
  bool bgr = false;
};

/// The preset's options, with those of the other flags in their place.
PictureOptions ParsePictureFlags(const PictureFlags& flags);

}  // namespace requant::cli
