// Rotary positions and caches, in operators that every runtime has.

#include "interop/onnx/export/expression.h"
#include "interop/onnx/export/operators/positions.h"

namespace requant::onnx {
namespace {

Values RotaryEmbedding(Translation& t) {
  const auto rows_of = [&](int table) {
    return t.Unsqueeze(Gather(t, t.input(table), t.input(1)), {3 - t.Int("axis")});
  };
  const Value cos = rows_of(2);
  const Value sin = rows_of(3);
  const Value pairs = t.Extent(t.input(2), 1);
  const Value turned = t.Emit("Add", {pairs, pairs});
  const auto part = [&](const Value& begin, const Value& end, int64_t step) {
    return Expression(t, t.Emit("Slice", {t.input(0), begin, end, t.List({3}), t.List({step})}));
  };
  const bool interleaved = t.Flag("interleaved");
  const Expression x = interleaved ? part(t.List({0}), turned, 2) : part(t.List({0}), pairs, 1);
  const Expression y = interleaved ? part(t.List({1}), turned, 2) : part(pairs, turned, 1);
  const Value new_x = x * cos - y * sin;
  const Value new_y = x * sin + y * cos;
  Values parts{new_x, new_y};
  if (interleaved) {
    const Expression first(t, t.Unsqueeze(new_x, {4}));
    parts = {t.Reshape(first.Beside(t.Unsqueeze(new_y, {4})), {0, 0, 0, -1})};
  }
  parts.push_back(part(turned, t.List({INT64_MAX}), 1));
  return {t.Emit("Concat", parts, {{"axis", int64_t{3}}})};
}

Values UpdateCache(Translation& t) {
  const Value update = t.input(2);
  const int rank = t.rank(0);
  const int64_t axis = t.Axis(0, t.Int("axis"));
  Value steps = UpTo(t, ExtentOf(t, update, axis));
  if (axis < rank - 1) steps = t.Unsqueeze(steps, Numbers(1, rank - axis));
  Value places = t.Emit("Add", {t.Unsqueeze(t.InputAs(1, DType::kInt64), Numbers(1, rank)), steps});
  if (t.Flag("circular")) places = t.Emit("Mod", {places, ExtentOf(t, t.input(0), axis)});
  places = t.Emit("Expand", {places, t.Extents(update)});
  return {t.Emit("ScatterElements", {t.input(0), places, update}, {{"axis", axis}})};
}

}  // namespace

REQUANT_EXPORT({"_requant_rotary_embedding", RotaryEmbedding},
               {"_requant_update_cache", UpdateCache});

}  // namespace requant::onnx
