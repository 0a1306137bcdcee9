// MXNet's operators that change a shape or the order of axes.

#include <algorithm>
#include <numeric>

#include "io/onnx/export/translation.h"

namespace requant::onnx {
namespace {

enum Code { kCopy = 0, kInfer = -1, kCopyRest = -2, kMerge = -3, kSplit = -4 };

/// Spells MXNet's codes out as lists of extents, which are taken from the data at run time.
Values SpellCodes(Translation& t, Ints codes, bool reverse) {
  if (reverse) std::reverse(codes.begin(), codes.end());
  const Value data = t.input(0);
  int64_t axis = 0;
  const auto next_extent = [&] {
    const int64_t at = reverse ? -1 - axis : axis;
    ++axis;
    return t.Extent(data, at);
  };
  Values lists;
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == kCopy) {
      lists.push_back(next_extent());
    } else if (codes[i] == kCopyRest) {
      lists.push_back(reverse && axis > 0 ? t.Extents(data, 0, -axis) : t.Extents(data, axis));
      axis = Shape::kMaxRank;
    } else if (codes[i] == kMerge) {
      lists.push_back(t.Emit("Mul", {next_extent(), next_extent()}));
    } else if (codes[i] == kSplit && i + 2 < codes.size()) {
      const Value whole = next_extent();
      for (const auto& [own, other] :
           {std::pair(codes[i + 1], codes[i + 2]), std::pair(codes[i + 2], codes[i + 1])}) {
        lists.push_back(own == kInfer ? t.Emit("Div", {whole, t.List({other})}) : t.List({own}));
      }
      i += 2;
    } else if (codes[i] >= kInfer) {
      lists.push_back(t.List({codes[i]}));
      ++axis;
    } else {
      Fail("the shape {} is not valid", t.Text("shape"));
    }
  }
  if (reverse) std::reverse(lists.begin(), lists.end());
  return lists;
}

Values Reshape(Translation& t) {
  Ints codes = t.Tuple("shape");
  if (codes.empty()) {
    codes = t.Tuple("target_shape");
    std::replace(codes.begin(), codes.end(), int64_t{0}, int64_t{kInfer});
    if (t.Flag("keep_highest") && !codes.empty()) codes[0] = kCopy;
  }
  const bool reverse = t.Flag("reverse");
  const auto means_the_same = [&](int64_t code) {
    return code > 0 || code == kInfer || (code == kCopy && !reverse);
  };
  if (std::all_of(codes.begin(), codes.end(), means_the_same))
    return {t.Reshape(t.input(0), codes)};
  return {t.Emit("Reshape", {t.input(0), t.Join(SpellCodes(t, codes, reverse))})};
}

Values ExpandDims(Translation& t) { return {t.Unsqueeze(t.input(0), {t.Int("axis")})}; }

Values Squeeze(Translation& t) {
  const Ints axes = t.Tuple("axis");
  const Value squeezed =
      t.Has("axis") ? t.Squeeze(t.input(0), axes) : t.Emit("Squeeze", {t.input(0)});
  // MXNet's tensors keep at least one axis.
  const std::optional<Shape>& result = t.known_output_shape();
  const bool may_lose_all =
      result && result->rank() == 1 && (axes.empty() || static_cast<int>(axes.size()) == t.rank(0));
  return {may_lose_all ? t.Reshape(squeezed, {-1}) : squeezed};
}

Values Transpose(Translation& t) {
  Ints order = t.Tuple("axes");
  if (order.empty()) return SameAs("Transpose")(t);
  for (int64_t& axis : order) axis += axis < 0 ? static_cast<int64_t>(order.size()) : 0;
  return {t.Transpose(t.input(0), order)};
}

Values SwapAxis(Translation& t) {
  Ints order(t.rank(0));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(t.Axis(0, t.Int("dim1"))), order.at(t.Axis(0, t.Int("dim2"))));
  return {t.Transpose(t.input(0), order)};
}

}  // namespace

REQUANT_EXPORT({"Reshape", Reshape}, {"Flatten", SameAs("Flatten")}, {"expand_dims", ExpandDims},
               {"squeeze", Squeeze}, {"transpose", Transpose}, {"SwapAxis", SwapAxis});

}  // namespace requant::onnx
