#pragma once

// What the translations to _requant_attention share. "By heads" is (batch, heads, positions,
// width), and "joined" is (batch, positions, heads * width).

#include "interop/onnx/import/operators/lists.h"

namespace requant::onnx {

/// The inputs and attributes of the operator. An Edge{} is left out.
struct AttentionCall {
  /// Reads the attributes `scale` and `softcap`. To ONNX Runtime, a scale of 0 is none.
  void ReadScale(NodeImport& node, bool zero_is_none);
  void AddBias(NodeImport& node, Edge more);
  void AddMask(NodeImport& node, Edge more);
  /// Puts the keys and values of earlier runs before this one's.
  void Prepend(NodeImport& node, Edge past_keys, Edge past_values);
  /// Whether each key lies before its sample's length, as (batch, 1, 1, keys).
  Edge KeysBefore(NodeImport& node, Edge lengths) const;
  Edge Emit(NodeImport& node, const char* result) const;

  Edge queries;
  Edge keys;
  Edge values;
  Edge bias;
  Edge mask;
  Edge past;
  Edge start;
  Edge sinks;
  AttrTexts attrs;
};

/// From joined to by heads.
Edge SplitHeads(NodeImport& node, Edge data, int64_t heads);

/// Adds so many positions of `value` at the end of an axis as bring it to `length`, a list of one.
Edge PadUpTo(NodeImport& node, Edge data, int64_t axis, Edge length, Edge value = {});

}  // namespace requant::onnx
