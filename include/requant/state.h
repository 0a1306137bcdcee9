#pragma once

// Models that hand something on from run to run: decoders, and recurrent and streaming models.

#include <memory>
#include <string>
#include <vector>

#include "requant/model.h"
#include "requant/session.h"
#include "requant/tensor.h"

namespace requant {

/// An input that takes what an output gave in the run before.
struct StatePair {
  std::string input;
  std::string output;
};

/// Pairs inputs with outputs whose names differ only in words such as "past" and "present", "in"
/// and "out", or in an ending as "h0" and "hn" do. They are in the order of the inputs.
std::vector<StatePair> FindStatePairs(const Model& model);

/// The state inputs for a first run, but for those that `inputs` has. Each is its default value, or
/// else zeros. A cache is empty, and the batch is that of `inputs`.
Feed InitialState(const Model& model, const std::vector<StatePair>& pairs, const Feed& inputs);

/// A session that feeds some outputs back as inputs. It serves one thread at a time. A copy shares
/// the compiled model, and goes on from the same state by itself.
class StatefulSession {
 public:
  /// Without `pairs`, it takes those of FindStatePairs. Throws if there are none.
  explicit StatefulSession(Model model, const SessionOptions& options = {},
                           std::vector<StatePair> pairs = {});

  /// Takes the inputs that are no state, and returns the outputs that are none. A state input that
  /// is given replaces the kept one. A run that throws leaves the state as it was.
  std::vector<NamedTensor> Run(const Feed& inputs);
  /// Times each step of such a run, and leaves the state as it is.
  std::vector<StepProfile> Profile(const Feed& inputs) const;
  /// The next run starts from InitialState.
  void Reset() { state_.clear(); }

  /// A copy of what the next run will take, by the inputs' names. Empty before the first run.
  Feed state() const;
  const std::vector<StatePair>& pairs() const;
  int threads() const;

 private:
  struct Compiled;

  Feed WithState(const Feed& inputs) const;

  std::shared_ptr<const Compiled> compiled_;
  Feed state_;
};

}  // namespace requant
