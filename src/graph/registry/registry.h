#pragma once

// What only the library needs of the registry.

#include <string>

#include "requant/plugin/op.h"

namespace requant {

/// The operators that were extended but never registered.
Names MissingOperators();

/// MXNet's spelling for a note that no operator reads.
bool IsHiddenAttr(const std::string& key);

/// The attributes that a quantized node shares with its float form.
Attrs WithoutRounding(Attrs attrs);

}  // namespace requant
