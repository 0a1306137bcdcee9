#pragma once

// The library's messages, which are worded for the command line, as Python's users get them.

#include <string>
#include <vector>

#include "bindings.h"

namespace requant::python {

/// Adds what the flags in the text are called in Python. Null if Python has raised an error.
nb::object MessageForPython(const std::string& text);

/// Issues each at the line that called the package.
void Warn(const std::vector<std::string>& warnings);

}  // namespace requant::python
