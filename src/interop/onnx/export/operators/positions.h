#pragma once

// Indices along an axis whose extent is known only at run time. All are int64.

#include "interop/onnx/export/translation.h"

namespace requant::onnx {

/// The extent of one axis, as a tensor of rank 0.
inline Value ExtentOf(Translation& t, const Value& data, int64_t axis) {
  return t.Emit("Gather", {t.Extents(data), t.Constant(Tensor({}, Ints{axis}))});
}

inline Value Whole(Translation& t, int64_t number) { return t.Constant(Tensor({}, Ints{number})); }

/// 0, 1 and so on, up to a count of rank 0.
inline Value UpTo(Translation& t, const Value& count) {
  return t.Emit("Range", {Whole(t, 0), count, Whole(t, 1)});
}

/// The same at export, from `first` to below `last`.
inline Ints Numbers(int64_t first, int64_t last) {
  Ints numbers;
  for (int64_t number = first; number < last; ++number) numbers.push_back(number);
  return numbers;
}

inline Value Gather(Translation& t, const Value& data, const Value& indices, int64_t axis = 0) {
  return t.Emit("Gather", {data, indices}, {{"axis", axis}});
}

/// To extents that are computed, and of which 0 is therefore no code.
inline Value ReshapeTo(Translation& t, const Value& data, const Value& extents) {
  return t.Emit("Reshape", {data, extents}, {{"allowzero", int64_t{1}}});
}

/// Whether an input is an empty constant, which stands for a list that is left out.
inline bool IsLeftOut(const Translation& t, int input) {
  return t.constant(input).has_data() && t.constant(input).size() == 0;
}

/// Where the attribute `axis` is None, NumPy flattens the data and works on that axis.
struct Lines {
  explicit Lines(Translation& t)
      : data(t.Has("axis") ? t.input(0) : t.Reshape(t.input(0), {-1})),
        axes(t.Has("axis") ? t.Tuple("axis") : Ints{0}) {}

  Value data;
  Ints axes;
};

}  // namespace requant::onnx
