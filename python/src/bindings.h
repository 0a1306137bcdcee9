#pragma once

// The parts of the module requant._core. python/requant/_core.pyi gives their types.

#include <nanobind/nanobind.h>

namespace requant::python {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void BindModel(nb::module_& module);
void BindGraph(nb::module_& module);
void BindData(nb::module_& module);
void BindCalibration(nb::module_& module);
void BindOps(nb::module_& module);

/// Calls `work`, which must touch no Python object, while other threads run.
template <class Work>
auto Released(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

}  // namespace requant::python
