#pragma once

// The library's messages, as Python's users get them.

#include <string>
#include <vector>

#include "bindings.h"

namespace requant::python {

/// Has them name Python's keywords and functions, in place of C++'s.
void NameOptionsByKeywords();

/// Null if Python has raised an error.
nb::object MessageForPython(const std::string& message);

/// Issues each at the line that called the package.
void Warn(const std::vector<std::string>& warnings);

}  // namespace requant::python
