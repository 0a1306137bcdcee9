// Operators that change a shape or the order of axes.

#include <algorithm>
#include <numeric>

#include "interop/onnx/export/operators/positions.h"
#include "operator/tensor/moves.h"
#include "operator/tensor/reshape_codes.h"

namespace requant::onnx {
namespace {

/// Spells MXNet's codes out as lists of extents, which are taken from the data at run time.
Values SpellCodes(Translation& t, Ints codes, const ReshapeCodes& meaning, bool reverse) {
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
    if (codes[i] == meaning.copy) {
      lists.push_back(next_extent());
    } else if (codes[i] == meaning.copy_rest) {
      lists.push_back(reverse && axis > 0 ? t.Extents(data, 0, -axis) : t.Extents(data, axis));
      axis = Shape::kMaxRank;
    } else if (codes[i] == meaning.merge) {
      lists.push_back(t.Emit("Mul", {next_extent(), next_extent()}));
    } else if (codes[i] == meaning.split && i + 2 < codes.size()) {
      const Value whole = next_extent();
      for (const auto& [own, other] :
           {std::pair(codes[i + 1], codes[i + 2]), std::pair(codes[i + 2], codes[i + 1])}) {
        lists.push_back(own == kInferredExtent ? t.Emit("Div", {whole, t.List({other})})
                                               : t.List({own}));
      }
      i += 2;
    } else if (codes[i] == meaning.drop) {
      ++axis;
    } else if (codes[i] >= kInferredExtent) {
      lists.push_back(t.List({codes[i]}));
      ++axis;
    } else {
      Fail("the code {} in its shape is not valid", codes[i]);
    }
  }
  if (reverse) std::reverse(lists.begin(), lists.end());
  return lists.empty() ? Values{t.List({})} : lists;
}

Values Reshape(Translation& t) {
  Ints codes = t.Tuple("shape");
  if (codes.empty()) {
    codes = t.Tuple("target_shape");
    std::replace(codes.begin(), codes.end(), int64_t{0}, kInferredExtent);
    if (t.Flag("keep_highest") && !codes.empty()) codes[0] = kClassicCodes.copy;
  }
  const bool reverse = t.Flag("reverse");
  const auto means_the_same = [&](int64_t code) {
    return code > 0 || code == kInferredExtent || (code == kClassicCodes.copy && !reverse);
  };
  if (std::all_of(codes.begin(), codes.end(), means_the_same))
    return {t.Reshape(t.input(0), codes)};
  return {t.Emit("Reshape", {t.input(0), t.Join(SpellCodes(t, codes, kClassicCodes, reverse))})};
}

Values NumpyReshape(Translation& t) {
  const Ints codes = t.Tuple("newshape");
  const Value shape = t.Join(SpellCodes(t, codes, kNumpyCodes, t.Flag("reverse")));
  const bool infers = std::count(codes.begin(), codes.end(), kInferredExtent) > 0;
  return {infers ? t.Emit("Reshape", {t.input(0), shape}) : ReshapeTo(t, t.input(0), shape)};
}

Values DynamicReshape(Translation& t) {
  return SameAs("Reshape", {{"allowzero", int64_t{t.Flag("allowzero")}}})(t);
}

Values ReshapeLike(Translation& t) {
  const auto place = [&](const char* name, int64_t none) {
    return t.Has(name) ? t.Int(name) : none;
  };
  Values lists{t.Extents(t.input(1), place("rhs_begin", 0), place("rhs_end", INT64_MAX))};
  if (t.Has("lhs_begin")) lists.insert(lists.begin(), t.Extents(t.input(0), 0, t.Int("lhs_begin")));
  if (t.Has("lhs_end")) lists.push_back(t.Extents(t.input(0), t.Int("lhs_end")));
  return {ReshapeTo(t, t.input(0), t.Join(lists))};
}

Values FlattenAt(Translation& t) { return SameAs("Flatten", {{"axis", t.Int("axis")}})(t); }

Values ExpandDims(Translation& t) { return {t.Unsqueeze(t.input(0), {t.Int("axis")})}; }

Values NumpySqueeze(Translation& t) {
  return {t.Has("axis") ? t.Squeeze(t.input(0), t.Tuple("axis")) : t.Emit("Squeeze", {t.input(0)})};
}

Values Squeeze(Translation& t) {
  const Ints axes = t.Tuple("axis");
  const Value squeezed = NumpySqueeze(t)[0];
  // MXNet's tensors keep at least one axis.
  const bool may_lose_all =
      axes.empty() || !t.known_shape(0) || static_cast<int>(axes.size()) == t.rank(0);
  return {may_lose_all ? t.WithAnAxis(squeezed) : squeezed};
}

Values Transpose(Translation& t) {
  Ints order = t.Tuple("axes");
  if (order.empty()) return SameAs("Transpose")(t);
  for (int64_t& axis : order) axis += axis < 0 ? static_cast<int64_t>(order.size()) : 0;
  return {t.Transpose(t.input(0), order)};
}

Values SwapAxis(Translation& t) {
  const auto [low, high] = std::minmax({t.Int("dim1"), t.Int("dim2")});
  if (!t.known_shape(0) && low == -2 && high == -1 && t.type(0) == DType::kFloat32) {
    return SameAs("Einsum", {{"equation", std::string("...ij->...ji")}})(t);
  }
  Ints order(t.rank(0));
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.at(t.Axis(0, t.Int("dim1"))), order.at(t.Axis(0, t.Int("dim2"))));
  return {t.Transpose(t.input(0), order)};
}

Values MoveAxis(Translation& t) {
  const Shape order =
      OrderAfterMoving(t.shape(0), Shape(t.Tuple("source")), Shape(t.Tuple("destination")));
  return {t.Transpose(t.input(0), Ints(order.begin(), order.end()))};
}

Values RollAxis(Translation& t) {
  const Shape order = OrderAfterRolling(t.shape(0), t.Int("axis"), t.Int("start"));
  return {t.Transpose(t.input(0), Ints(order.begin(), order.end()))};
}

}  // namespace

REQUANT_EXPORT({"Reshape", Reshape}, {"Flatten", SameAs("Flatten")}, {"expand_dims", ExpandDims},
               {"squeeze", Squeeze}, {"transpose", Transpose}, {"SwapAxis", SwapAxis},
               {"_np_moveaxis", MoveAxis}, {"_npi_rollaxis", RollAxis},
               {"_npx_reshape", NumpyReshape}, {"_np_squeeze", NumpySqueeze},
               {"reshape_like", ReshapeLike}, {"_requant_flatten_at", FlattenAt},
               {"_requant_dynamic_reshape", DynamicReshape},
               {"_requant_dynamic_expand_dims", SameAs("Unsqueeze")},
               {"_requant_dynamic_squeeze", SameAs("Squeeze")});

}  // namespace requant::onnx
