#pragma once

// The parts of the module requant._core. python/requant/_core.pyi gives their types.

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace requant::python {

namespace nb = nanobind;

void BindModel(nb::module_& module);
void BindGraph(nb::module_& module);
void BindData(nb::module_& module);
void BindCalibration(nb::module_& module);
void BindRecipe(nb::module_& module);
void BindOps(nb::module_& module);

/// Lets other threads run while it lives.
class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // At exit, Python ends a daemon thread here by unwinding its stack, which would abort the
      // process. The thread waits for the end instead.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

using WithoutGil = nb::call_guard<GilRelease>;

/// Calls `work`, which must touch no Python object, while other threads run.
template <class Work>
auto Released(const Work& work) {
  const GilRelease release;
  return work();
}

}  // namespace requant::python
