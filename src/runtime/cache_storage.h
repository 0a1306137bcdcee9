#pragma once

// A cache of (batch, heads, positions, width) with room for more positions. `storage` has the
// elements. `past` has the shape in use, and memory that must not be read.

#include "requant/tensor.h"

namespace requant {

/// Makes `storage` its holder's alone, with room for `count` more positions.
void ReserveCache(Tensor& storage, Tensor& past, int64_t count);

/// Writes the new positions into reserved room.
void AppendToCache(const Tensor& storage, Tensor& past, const Tensor& more);

/// The positions in use, with memory of their own.
Tensor CopyOfCache(const Tensor& storage, const Tensor& past);

}  // namespace requant
