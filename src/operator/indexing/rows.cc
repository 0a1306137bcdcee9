#include "operator/indexing/rows.h"

#include <cstring>

namespace requant {
namespace {

/// Calls `visit(offset in the other tensor, offset in the indexed one)` for the rows [begin, end).
template <class Visit>
void ForEachRow(const Rows& rows, int64_t begin, int64_t end, const Visit& visit) {
  if (begin == end) return;
  int64_t base = begin / rows.count * rows.round_stride;
  for (int64_t row = begin, index = begin % rows.count; row < end; ++row) {
    visit(row * rows.length, base + rows.offsets[index]);
    if (++index == rows.count) {
      index = 0;
      base += rows.round_stride;
    }
  }
}

/// The sizes of single codes and floats are spelled out, so that they cost no call.
void CopyRow(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 1) {
    *to = *from;
  } else if (bytes == sizeof(float)) {
    std::memcpy(to, from, sizeof(float));
  } else {
    std::memcpy(to, from, bytes);
  }
}

template <class T>
T Reduced(T a, T b, int reduction) {
  // Whole numbers wrap round.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (reduction == kAdd) return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  if (reduction == kMultiply) return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
  return reduction == kMaximum ? std::max(a, b) : std::min(a, b);
}

template <class T>
void ReduceRows(const Tensor& updates, const Rows& rows, int reduction, const Tensor& out) {
  const T* source = updates.data<T>();
  T* target = out.data<T>();
  ForEachRow(rows, 0, rows.rounds * rows.count, [&](int64_t from, int64_t to) {
    for (int64_t i = 0; i < rows.length; ++i) {
      target[to + i] = Reduced(target[to + i], source[from + i], reduction);
    }
  });
}

Tuples Checked(const Tuples& tuples) {
  const int batch_axes = tuples.batch_axes;
  if (tuples.length < 1 || batch_axes + tuples.length > tuples.data.rank() ||
      batch_axes > tuples.places.rank() ||
      MustDiffer(Part(tuples.places, 0, batch_axes), Part(tuples.data, 0, batch_axes))) {
    Fail("{} tuples of {} indices, with {} batch axes, do not fit data {}", tuples.places,
         tuples.length, batch_axes, tuples.data);
  }
  return tuples;
}

}  // namespace

int64_t ResolveIndex(int64_t index, int64_t extent, int mode) {
  if (index >= 0 && index < extent) return index;
  if (extent == 0 || (mode == kRaise && (index < -extent || index >= extent))) {
    Fail("the index {} lies outside an axis of extent {}. Check the model's inputs", index, extent);
  }
  return mode == kClip ? std::clamp<int64_t>(index, 0, extent - 1)
                       : (index % extent + extent) % extent;
}

size_t ScratchForIndices(const OpCall& call) {
  return ScratchPieces::BytesFor<int64_t>(call.in[1].size());
}

int64_t* ReadIndices(const OpCall& call) {
  const Tensor& given = call.in[1];
  auto* indices = ScratchPieces(call.scratch).Take<int64_t>(given.size());
  ConvertElements(given.raw(), given.dtype(), indices, DType::kInt64, given.size());
  return indices;
}

Rows SlicesAt(const Shape& data, int axis, int64_t* indices, int64_t count, int mode) {
  const int64_t length = data.size(axis + 1, data.rank());
  for (int64_t i = 0; i < count; ++i) {
    indices[i] = ResolveIndex(indices[i], data[axis], mode) * length;
  }
  return {indices, count, length, data.size(0, axis), data[axis] * length};
}

void CheckPlaces(const Shape& data, const Shape& places, int axis) {
  bool fits = places.rank() == data.rank();
  for (int other = 0; fits && other < data.rank(); ++other) {
    fits = other == axis || IsOpen(places[other]) || IsOpen(data[other]) ||
           places[other] <= data[other];
  }
  if (!fits) Fail("indices {} do not fit into data {} beside axis {}", places, data, axis);
}

Rows ElementsAt(const OpCall& call, const Shape& places, int axis, int mode) {
  const Shape& data = call.in[0].shape();
  int64_t* indices = ReadIndices(call);
  Shape strides = Strides(data, Layout::kRowMajor);
  const int64_t step = std::exchange(strides[axis], 0);
  const BlockLoop loop(places, {Strides(places, Layout::kRowMajor), strides});
  loop.Run([&](const BlockLoop::Block& block) {
    const Placement own = block.at[0];
    const Placement base = block.at[1];
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t col = 0; col < block.cols; ++col) {
        int64_t& index = indices[own.offset + row * own.row_stride + col * own.col_stride];
        index = base.offset + row * base.row_stride + col * base.col_stride +
                ResolveIndex(index, data[axis], mode) * step;
      }
    }
  });
  return {indices, places.size()};
}

Tuples Tuples::Leading(const Shape& data, const Shape& indices) {
  const int axis = ResolveAxis(0, indices);
  return Checked({data, Without(indices, axis), RequireClosed(indices[axis]), true, 0});
}

Tuples Tuples::Trailing(const Shape& data, const Shape& indices, int batch_axes) {
  const int axis = ResolveAxis(-1, indices);
  return Checked({data, Without(indices, axis), RequireClosed(indices[axis]), false, batch_axes});
}

Shape Tuples::Picked() const {
  return Spliced(data, 0, batch_axes + static_cast<int>(length), places);
}

Rows Tuples::RowsIn(const OpCall& call) const {
  int64_t* indices = ReadIndices(call);
  const int64_t count = places.size();
  const int64_t in_batch = places.size(batch_axes, places.rank());
  const int end = batch_axes + static_cast<int>(length);
  const int64_t row_length = data.size(end, data.rank());
  // In either form, an offset overwrites an index that has been read.
  for (int64_t tuple = 0; tuple < count; ++tuple) {
    int64_t row = tuple / in_batch;
    for (int axis = batch_axes; axis < end; ++axis) {
      const int64_t at = leading ? axis * count + tuple : tuple * length + axis - batch_axes;
      row = row * data[axis] + ResolveIndex(indices[at], data[axis], kRaise);
    }
    indices[tuple] = row * row_length;
  }
  return {indices, count, row_length};
}

void GatherRows(const Tensor& data, const Rows& rows, const Tensor& out) {
  const size_t bytes = SizeOf(data.dtype());
  const std::byte* source = ElementAt(data, 0);
  std::byte* target = ElementAt(out, 0);
  ParallelFor(rows.rounds * rows.count, GrainFor(rows.length),
              [&](int64_t begin, int64_t end, int) {
                ForEachRow(rows, begin, end, [&](int64_t to, int64_t from) {
                  CopyRow(target + to * bytes, source + from * bytes, rows.length * bytes);
                });
              });
}

void ScatterRows(const Tensor& updates, const Rows& rows, int reduction, const Tensor& out) {
  if (reduction != kReplace) {
    const auto reduce = out.dtype() == DType::kFloat32   ? ReduceRows<float>
                        : out.dtype() == DType::kFloat64 ? ReduceRows<double>
                        : out.dtype() == DType::kInt32   ? ReduceRows<int32_t>
                                                         : ReduceRows<int64_t>;
    return reduce(updates, rows, reduction, out);
  }
  const size_t bytes = SizeOf(out.dtype());
  const std::byte* source = ElementAt(updates, 0);
  std::byte* target = ElementAt(out, 0);
  ForEachRow(rows, 0, rows.rounds * rows.count, [&](int64_t from, int64_t to) {
    CopyRow(target + to * bytes, source + from * bytes, rows.length * bytes);
  });
}

void Indexes(Op& op) {
  op.set_attr<FInferType>(FirstType)
      .set_attr<FInputUse>(OnInput(1, InputUse::kIndices))
      .set_attr<FResourceRequest>(ScratchForIndices);
}

}  // namespace requant
