#pragma once

// NumPy arrays as tensors and back, with no copy where the memory allows it. All need the GIL.

#include "bindings.h"
#include "requant/tensor.h"

namespace requant::python {

void ImportNumPy();

struct ImportedArray {
  /// Keeps the array alive, and may be dropped without the GIL.
  Tensor tensor;
  /// Whether the tensor is the caller's own memory, and may be written.
  bool is_writable = false;
};

/// Takes whatever numpy.asarray does, what has only `__dlpack__`, and MXNet's arrays.
nb::object AsNumPy(nb::handle object);

/// Takes the same. `name` is the argument's, for messages.
ImportedArray ImportArray(nb::handle object, const char* name);

/// A dict of arrays by name.
Feed ImportFeed(const nb::dict& arrays);

/// An array that shares the tensor's memory.
nb::object ExportArray(Tensor tensor, bool is_writable = true);

/// Takes whatever numpy.dtype does, but for None.
DType ImportDType(nb::handle object);

}  // namespace requant::python
