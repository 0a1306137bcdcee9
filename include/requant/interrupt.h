#pragma once

// Stopping long work cleanly, as for Ctrl-C.

#include <functional>

namespace requant {

/// While it lives, the library calls `check` on this thread between the steps of its work, such as
/// the layers that it rounds and the runs of a model. `check` may throw to stop that work.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// Calls the check of this thread's latest scope, if it has one.
  static void Check();

 private:
  std::function<void()> check_;
  InterruptScope* outer_;
};

/// For the handler of a signal that ends the program, once the default action is restored. Raises
/// the signal, at once or after the files that are being written have been given up and removed.
void RaiseAfterWrites(int signal);

}  // namespace requant
