#pragma once

// Arithmetic has three working types: float, double and Integer. These functions lead to and from
// them.

#include <cstdint>

#include "requant/tensor.h"

namespace requant::kernel {

/// Holds every value of every integer type, signed or not.
using Integer = __int128_t;

/// Reads `count` elements, `stride` apart, from the one at `offset`. `Work` is a working type.
template <class Work>
void Load(const Tensor& from, int64_t offset, int64_t stride, int64_t count, Work* to);

/// Writes adjacent elements. An integer wraps around. A float is truncated and saturates, and NaN
/// becomes 0. All but 0 is true.
template <class Work>
void Store(const Work* from, int64_t count, const Tensor& to, int64_t offset);

/// Converts by those rules, between tensors of one size and layout.
void Cast(const Tensor& from, const Tensor& to);

/// out = condition ? x : y. Broadcasts, and takes any layouts. x and y have the type of `out`, and
/// the condition is bool.
void Select(const Tensor& condition, const Tensor& x, const Tensor& y, const Tensor& out);

}  // namespace requant::kernel
