#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernel/elementwise/elementwise.h"

namespace requant::kernel {

/// A function of one value that is made of several, such as hard-swish. Value 0 is its input, each
/// step makes the next value, and the last is its result. As text, steps are separated by ";", and
/// each is a name, its values as #n, and its constants: "add #0 3;clip #1 0 6;div #2 6;mul #0 #3".
class Function {
 public:
  static constexpr int kMaxSteps = 16;

  struct Step {
    std::string text;
    std::optional<Unary> unary;
    std::optional<Binary> binary;
    int left;
    int right;
  };

  Function() = default;
  explicit Function(const Unary& only) { Append(only, 0); }
  /// Throws for a text that is no function.
  static Function Parse(const std::string& text);

  /// Each returns the number of the new value.
  int Append(const Unary& unary, int value);
  int Append(const std::string& binary, int left, int right);

  std::string ToString() const;
  const std::vector<Step>& steps() const { return steps_; }

  /// On the calling thread. `out` may be `in`.
  void Apply(const float* in, int64_t count, float* out) const;

 private:
  int Append(Step step);

  std::vector<Step> steps_;
};

}  // namespace requant::kernel
