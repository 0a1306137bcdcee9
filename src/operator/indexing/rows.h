#pragma once

// Indexing in two steps: indices become the places of rows, which are then read or written. Each
// kind of indexing thus serves both its gather and its scatter. All tensors are row-major.

#include "operator/tensor/moves.h"

namespace requant {

/// What an index means that is negative or too large.
enum IndexMode {
  kClip,   ///< The nearest end.
  kWrap,   ///< Its remainder.
  kRaise,  ///< A negative one counts from the end, once. Others are an error.
};

int64_t ResolveIndex(int64_t index, int64_t extent, int mode);

/// Runs of `length` elements in the indexed tensor, in the order in which the other one holds them.
struct Rows {
  const int64_t* offsets = nullptr;
  int64_t count = 0;
  int64_t length = 1;
  /// The same offsets apply so many times, each time so much further on.
  int64_t rounds = 1;
  int64_t round_stride = 0;
};

/// For FResourceRequest: what the functions below need for the indices in the second input.
size_t ScratchForIndices(const OpCall& call);
/// Converts the second input into the scratch memory. Fractions are cut off.
int64_t* ReadIndices(const OpCall& call);

/// Each index picks a slice across `axis`. The indices are overwritten.
Rows SlicesAt(const Shape& data, int axis, int64_t* indices, int64_t count, int mode);
/// Each index in the second input, read as of shape `places`, picks the element at its own place on
/// all axes but `axis`.
Rows ElementsAt(const OpCall& call, const Shape& places, int axis, int mode);
/// Throws unless `places` suits ElementsAt.
void CheckPlaces(const Shape& data, const Shape& places, int axis);

/// Tuples of indices, each of which picks on the data's first axes.
struct Tuples {
  /// MXNet's form: the first axis runs along a tuple.
  static Tuples Leading(const Shape& data, const Shape& indices);
  /// ONNX's form: the last axis does, and the first `batch_axes` are shared with the data.
  static Tuples Trailing(const Shape& data, const Shape& indices, int batch_axes);

  /// The shape of all that they pick.
  Shape Picked() const;
  /// For the indices in the second input.
  Rows RowsIn(const OpCall& call) const;

  Shape data;
  Shape places;  ///< There is a tuple at each.
  int64_t length = 0;
  bool leading = false;
  int batch_axes = 0;
};

void GatherRows(const Tensor& data, const Rows& rows, const Tensor& out);

enum ScatterReduction { kReplace, kAdd, kMultiply, kMaximum, kMinimum };
/// In order, so that the last of several updates to one place stays. Only float32, int32 and int64
/// can be reduced.
void ScatterRows(const Tensor& updates, const Rows& rows, int reduction, const Tensor& out);

/// For Op::family: the second input holds indices, and the result has the first one's type.
void Indexes(Op& op);

}  // namespace requant
