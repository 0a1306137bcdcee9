#pragma once

#include <optional>

#include "kernel/elementwise/combine.h"

namespace requant::kernel::x86 {

/// The CombineBlock that most layers end in: int32 sums with a factor for each column,
/// perhaps plus a residual, to 8-bit codes. Returns false for any other block.
bool TryRoundSums(const Combination& block);

/// The type of the residual.
enum class Residual { kNone, kUint8, kInt8, kInt32 };

/// Nothing for a block of another kind.
std::optional<Residual> ResidualIfRounding(const Combination& block);

void RoundSumsWithAvx512(const Combination& block, Residual residual);

}  // namespace requant::kernel::x86
