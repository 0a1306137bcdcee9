#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "bindings.h"
#include "requant/error.h"
#include "requant/interrupt.h"

namespace requant::python {

/// Runs Python's signal handlers now and then, and throws what they raise.
class SignalCheck {
 public:
  void operator()(int64_t /*done*/, std::optional<int64_t> /*total*/) {
    if (Clock::now() < due_) return;
    const nb::gil_scoped_acquire gil;
    if (!gil.is_valid()) throw Error("Python is shutting down");
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    due_ = Clock::now() + kInterval;
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Not after every batch: while another thread computes, getting the GIL takes 5 ms.
  static constexpr std::chrono::milliseconds kInterval{50};

  Clock::time_point due_ = Clock::now() + kInterval;
};

/// As Released, for work that Ctrl-C may stop. A model with a loop may never end by itself.
template <class Work>
auto Interruptible(const Work& work) {
  const InterruptScope between_steps([check = SignalCheck()]() mutable { check(0, std::nullopt); });
  return Released(work);
}

}  // namespace requant::python
