// im2col and col2im, which this opset lacks, as a gather and a scatter on flattened pictures.

#include "interop/onnx/export/operators/positions.h"

namespace requant::onnx {
namespace {

/// Where patches lie in a padded picture, for lists of its extents and of the kernel's.
struct Patches {
  Patches(Translation& t, int64_t rank, const Value& extents, const Value& kernel) {
    const auto per_axis = [&](const char* name, int64_t otherwise) {
      return t.Tuple(name).empty() ? Ints(rank, otherwise) : t.Tuple(name);
    };
    const Ints stride = per_axis("stride", 1);
    const Ints dilate = per_axis("dilate", 1);
    const Ints pad = per_axis("pad", 0);
    if (static_cast<int64_t>(pad.size()) < rank) Fail("pad has too few values");
    before = t.List({pad.begin(), pad.begin() + rank});
    after = t.List({pad.end() - rank, pad.end()});
    padded = t.Emit("Add", {t.Emit("Add", {extents, before}), after});

    Value taps = t.List({0});
    Value places = taps;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Value extent = Gather(t, padded, Whole(t, axis));
      // Goes on from offsets on the axes so far to those that also step along this one.
      const auto extended = [&](const Value& so_far, const Value& stop, int64_t step) {
        const Value steps = t.Emit("Range", {Whole(t, 0), stop, Whole(t, step)});
        const Value starts = t.Unsqueeze(t.Emit("Mul", {so_far, extent}), {1});
        return t.Reshape(t.Emit("Add", {starts, steps}), {-1});
      };
      const Value gap = Whole(t, dilate.at(axis));
      const Value reach = t.Emit("Mul", {Gather(t, kernel, Whole(t, axis)), gap});
      taps = extended(taps, reach, dilate[axis]);
      places =
          extended(places, t.Emit("Add", {t.Emit("Sub", {extent, reach}), gap}), stride.at(axis));
    }
    offsets = t.Emit("Add", {t.Unsqueeze(taps, {1}), places});
  }

  Value before;
  Value after;
  Value padded;
  Value offsets;  ///< (taps, places)
};

Values ToColumns(Translation& t) {
  const Ints kernel = t.Tuple("kernel");
  const Patches patches(t, static_cast<int64_t>(kernel.size()), t.Extents(t.input(0), 2),
                        t.List(kernel));
  const Value none = t.List({0, 0});
  const Value padded =
      t.Emit("Pad", {t.input(0), t.Join({none, patches.before, none, patches.after})});
  const Value columns = Gather(t, t.Reshape(padded, {0, 0, -1}), patches.offsets, 2);
  return {t.Emit("Reshape", {columns, t.Join({t.List({0, -1}), t.Extent(columns, 3)})})};
}

Values FromColumns(Translation& t, int64_t rank, const Value& extents, const Value& kernel) {
  const Patches patches(t, rank, extents, kernel);
  const Value offsets = t.Reshape(patches.offsets, {-1});
  const Value terms =
      t.Emit("Reshape", {t.input(0), t.Join({t.List({0, -1}), t.Extents(offsets)})});
  const Value planes = t.Extents(terms, 0, 2);
  const Value zeros = t.Emit("Expand", {t.Scalar(0), t.Join({planes, patches.padded})});
  const Value sums =
      t.Emit("ScatterElements",
             {t.Reshape(zeros, {0, 0, -1}), t.Emit("Expand", {offsets, t.Extents(terms)}), terms},
             {{"axis", int64_t{2}}, {"reduction", std::string("add")}});
  return {
      t.Emit("Slice", {ReshapeTo(t, sums, t.Extents(zeros)), patches.before,
                       t.Emit("Add", {patches.before, extents}), t.List(Numbers(2, rank + 2))})};
}

Values Col2Im(Translation& t) {
  const Ints kernel = t.Tuple("kernel");
  return FromColumns(t, static_cast<int64_t>(kernel.size()), t.List(t.Tuple("output_size")),
                     t.List(kernel));
}

Values DynamicCol2Im(Translation& t) {
  return FromColumns(t, t.extent(1, 0), t.input(1), t.input(2));
}

}  // namespace

REQUANT_EXPORT({"im2col", ToColumns}, {"col2im", Col2Im},
               {"_requant_dynamic_col2im", DynamicCol2Im});

}  // namespace requant::onnx
