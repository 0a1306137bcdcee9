#pragma once

// How large a model's file may be. docs/files.md lists these beside the limits of other files.

#include <cstdint>

#include "requant/plugin/format.h"

namespace requant {

constexpr uint64_t kMostTextBytes = uint64_t{256} << 20;
constexpr int64_t kMostNodes = 1'000'000;

/// One node may have 65,536 results, so a few bytes can ask for any number.
class TensorCount {
 public:
  void Add(int64_t tensors) {
    constexpr int64_t kMost = 2'000'000;
    count_ += tensors;
    if (count_ > kMost) Fail("it has more than {} tensors, which is the limit", kMost);
  }

 private:
  int64_t count_ = 0;
};

}  // namespace requant
