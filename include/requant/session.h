#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/tensor.h"

namespace requant {

struct SessionOptions {
  /// 0 takes REQUANT_THREADS, or else as many as the affinity mask and the CPU quota allow.
  int threads = 0;
  /// Turning this off changes no integer. It shows each operator's own time in a profile.
  bool fuse = true;
};

/// The time that one step of a run took.
struct StepProfile {
  std::string name;
  std::string op;
  std::string kernel;
  int64_t multiply_adds = 0;
  double milliseconds = 0;
};

/// A compiled model. It takes inputs of any shapes that the model allows, and any number of threads
/// may call Run at once.
class Session {
 public:
  /// Pass the last reference to a model, and its weights are freed as they are packed.
  explicit Session(Model model, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Returns the outputs in the model's order, each row-major and with memory of its own.
  std::vector<NamedTensor> Run(const Feed& inputs) const;
  /// Runs once, and times each step.
  std::vector<StepProfile> Profile(const Feed& inputs) const;

  int threads() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// The instruction set that the int8 kernels use: the CPU's best, unless REQUANT_ISA caps it.
std::string InstructionSet();

}  // namespace requant
