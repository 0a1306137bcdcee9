#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/dice.h"
#include "requant/model.h"

namespace requant::fuzz {

/// One reader under test. It may throw Error, and nothing else.
struct Target {
  std::string name;
  std::function<void(const std::string& bytes)> read;
  std::function<std::vector<std::string>()> seeds;
  /// Changes an input and keeps its syntax. Where it gives nothing, libFuzzer changes bytes.
  std::function<std::optional<std::string>(const std::string& bytes, Dice& dice)> mutate = nullptr;
};

struct Registration {
  explicit Registration(Target target);
};

/// Writes a file into a folder that lasts as long as the process, and returns its path.
std::string Store(const std::string& name, const std::string& bytes);

/// Inspects and compiles a model, and runs it if all its tensors are known to be small.
void Exercise(const Model& model);

/// A convolution and a fully connected layer, for the input "data" of shape [1, 1, 3, 3].
Model SmallModel();

}  // namespace requant::fuzz
