#pragma once

// The way to AMX, on x86-64 only.

#include <memory>

#include "kernel/integer_conv.h"

namespace requant::kernel::onednn {

/// Whether oneDNN may use AMX, which takes the CPU, and the operating system's consent.
bool HasAmx();

/// Exact on a CPU with VNNI or AMX, and on any other if the weights keep the pair bound.
std::unique_ptr<IntegerConv> PackConv(const Filter& filter);

/// Null for a layer that is too small to fill AMX's tiles, or for which oneDNN would not use them.
std::unique_ptr<IntegerConv> TryPackForAmx(const Filter& filter);

}  // namespace requant::kernel::onednn
