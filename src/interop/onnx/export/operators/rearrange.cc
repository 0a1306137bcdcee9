// Operators that repeat or reorder elements, and diagonals.

#include <algorithm>

#include "interop/onnx/export/operators/positions.h"

namespace requant::onnx {
namespace {

Values Expand(Translation& t, const Value& shape) {
  return {t.Emit("Expand", {t.input(0), shape})};
}

Translator BroadcastTo(int64_t keep) {
  return [keep](Translation& t) {
    Ints shape = t.Tuple("shape");
    std::replace(shape.begin(), shape.end(), keep, int64_t{1});
    return Expand(t, t.List(shape));
  };
}

Values BroadcastAxis(Translation& t) {
  const Ints axes = t.Tuple("axis");
  const Ints sizes = t.Tuple("size");
  Ints shape(t.rank(0), 1);
  for (size_t i = 0; i < axes.size(); ++i) shape.at(t.Axis(0, axes[i])) = sizes.at(i);
  return Expand(t, t.List(shape));
}

Values BroadcastLike(Translation& t) {
  if (!t.Has("lhs_axes")) return Expand(t, t.Extents(t.input(1)));
  const Value extents = Gather(t, t.Extents(t.input(1)), t.List(t.Tuple("rhs_axes")));
  return Expand(
      t, t.Emit("ScatterElements", {t.Extents(t.input(0)), t.List(t.Tuple("lhs_axes")), extents}));
}

Values Tile(Translation& t) {
  Ints copies = t.Tuple("reps");
  if (!t.known_shape(0)) {
    const Value data = Expand(t, t.List(Ints(copies.size(), 1)))[0];
    const Value others =
        t.Emit("Sub", {t.Extents(t.Extents(data)), t.List({static_cast<int64_t>(copies.size())})});
    return {
        t.Emit("Tile", {data, t.Join({t.Emit("Expand", {t.List({1}), others}), t.List(copies)})})};
  }
  const int64_t more = static_cast<int64_t>(copies.size()) - t.rank(0);
  copies.insert(copies.begin(), std::max<int64_t>(-more, 0), 1);
  return {t.Emit("Tile", {t.Unsqueeze(t.input(0), Numbers(0, more)), t.List(copies)})};
}

Values Repeat(Translation& t) {
  const Lines lines(t);
  const Ints times = t.Tuple("repeats");
  const int64_t axis = lines.axes.at(0);
  if (times.size() == 1) {
    const Value count = t.Emit("Mul", {ExtentOf(t, lines.data, axis), Whole(t, times[0])});
    const Value divisor = Whole(t, std::max<int64_t>(times[0], 1));
    return {Gather(t, lines.data, t.Emit("Div", {UpTo(t, count), divisor}), axis)};
  }
  Ints indices;
  for (size_t slice = 0; slice < times.size(); ++slice) {
    indices.insert(indices.end(), times[slice], static_cast<int64_t>(slice));
  }
  return {Gather(t, lines.data, t.List(indices), axis)};
}

Values Reverse(Translation& t) {
  const Ints axes = t.Has("axis") ? t.Tuple("axis") : Numbers(0, t.rank(0));
  const Value back = t.List(Ints(axes.size(), -1));
  return {t.Emit("Slice",
                 {t.input(0), back, t.List(Ints(axes.size(), INT64_MIN)), t.List(axes), back})};
}

Values Roll(Translation& t) {
  auto [rolled, axes] = Lines(t);
  const Ints shifts = t.Tuple("shift");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Value extent = ExtentOf(t, rolled, axes[i]);
    const Value sources =
        t.Emit("Sub", {UpTo(t, extent), Whole(t, shifts.at(shifts.size() > 1 ? i : 0))});
    rolled = Gather(t, rolled, t.Emit("Mod", {sources, extent}), axes[i]);
  }
  return {t.Has("axis") ? rolled : ReshapeTo(t, rolled, t.Extents(t.input(0)))};
}

Translator MovesBlocks(const std::string& op, const Attributes& attributes = {}) {
  return [=](Translation& t) {
    Attributes all = attributes;
    all["blocksize"] = t.Int("block_size");
    return SameAs(op, all)(t);
  };
}

/// SpaceToDepth has no mode in this opset, so its channels are reordered afterwards.
Values PixelUnshuffle(Translation& t) {
  const Value blocks = MovesBlocks("SpaceToDepth")(t)[0];
  const int64_t side = t.Int("block_size");
  const Value order = t.Reshape(UpTo(t, ExtentOf(t, blocks, 1)), {side * side, -1});
  return {Gather(t, blocks, t.Reshape(t.Transpose(order, {1, 0}), {-1}), 1)};
}

/// A vector stands for a square with it in each row.
Value AsSquare(Translation& t, const Value& vector) {
  return t.Emit("Expand", {vector, t.Join({t.Extents(vector), t.Extents(vector)})});
}

int64_t DiagonalOf(const Translation& t) {
  return t.Int(t.node.attrs.count("offset") != 0 ? "offset" : "k");
}

Value Triangle(Translation& t, const Value& matrix, bool upper) {
  const Value k = t.node.inputs.size() > 1 ? t.input(1) : Whole(t, DiagonalOf(t));
  return t.Emit("Trilu", {matrix, k}, {{"upper", int64_t{upper}}});
}

Translator KeepsTriangle(bool upper) {
  return [upper](Translation& t) {
    const bool is_vector = t.known_shape(0) && t.rank(0) == 1;
    return Values{Triangle(t, is_vector ? AsSquare(t, t.input(0)) : t.input(0), upper)};
  };
}

Values Diag(Translation& t) {
  const int64_t k = DiagonalOf(t);
  const int64_t row = std::max<int64_t>(-k, 0);
  const int64_t column = std::max<int64_t>(k, 0);
  if (t.rank(0) == 1) {
    const Value square = AsSquare(t, t.Emit("Pad", {t.input(0), t.List({column, row})}));
    return {Triangle(t, Triangle(t, square, true), false)};
  }
  const Ints axes{t.Axis(0, t.Int("axis1")), t.Axis(0, t.Int("axis2"))};
  Ints order = Numbers(0, t.rank(0));
  for (const int64_t axis : axes) {
    order.erase(std::remove(order.begin(), order.end(), axis), order.end());
    order.push_back(axis);
  }
  const Value matrices = t.Slice(t.Slice(t.Transpose(t.input(0), order), -2, row), -1, column);
  const Value columns = ExtentOf(t, matrices, -1);
  const Value length = t.Emit("Min", {ExtentOf(t, matrices, -2), columns});
  const Value places = t.Emit("Mul", {UpTo(t, length), t.Emit("Add", {columns, Whole(t, 1)})});
  Ints flat(t.rank(0) - 2, 0);
  flat.push_back(-1);
  return {Gather(t, t.Reshape(matrices, flat), places, -1)};
}

}  // namespace

REQUANT_EXPORT({"broadcast_to", BroadcastTo(0)}, {"_npi_broadcast_to", BroadcastTo(-2)},
               {"broadcast_axis", BroadcastAxis}, {"broadcast_like", BroadcastLike},
               {"_requant_expand", SameAs("Expand")}, {"tile", Tile},
               {"_requant_dynamic_tile", SameAs("Tile")}, {"repeat", Repeat},
               {"_npi_repeats", Repeat}, {"reverse", Reverse}, {"_np_roll", Roll},
               {"depth_to_space", MovesBlocks("DepthToSpace")},
               {"space_to_depth", MovesBlocks("SpaceToDepth")},
               {"_requant_pixel_shuffle",
                MovesBlocks("DepthToSpace", {{"mode", std::string("CRD")}})},
               {"_requant_pixel_unshuffle", PixelUnshuffle}, {"diag", Diag},
               {"_npi_tril", KeepsTriangle(false)}, {"_npi_triu", KeepsTriangle(true)},
               {"_requant_dynamic_tril", KeepsTriangle(false)},
               {"_requant_dynamic_triu", KeepsTriangle(true)});

}  // namespace requant::onnx
