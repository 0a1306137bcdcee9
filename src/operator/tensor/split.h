#pragma once

namespace requant {

/// A note on a split: the extent that its axis must have. `_split_v2` alone would give its last
/// part whatever is left, but ONNX's sizes must add up.
inline constexpr const char* kSplitExtentNote = "__requant_extent__";

}  // namespace requant
