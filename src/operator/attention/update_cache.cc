// Writes new positions into a cache of fixed length, as a decoder does with its keys and values.

#include <cstring>

#include "operator/indexing/rows.h"

namespace requant {
namespace {

struct CacheParam : dmlc::Parameter<CacheParam> {
  int axis;
  bool circular;

  DMLC_DECLARE_PARAMETER(CacheParam) {
    DMLC_DECLARE_FIELD(axis).set_default(-2).describe("The axis of the positions. It is not 0.");
    DMLC_DECLARE_FIELD(circular).set_default(false).describe(
        "Positions past the end wrap around. Otherwise they are an error.");
  }
};
REQUANT_REGISTER_PARAMETER(CacheParam);

Shapes CacheShape(const Node& node, InputShapes& in) {
  const Shape& cache = in.symbolic(0);
  const Shape start = in.symbolic(1, 1);
  const Shape update = in.symbolic(2, cache.rank());
  const int axis = ResolveAxis(node.param<CacheParam>().axis, cache);
  if (axis == 0) Fail("the axis of the positions must not be that of the batch");
  if (update.rank() != cache.rank() || MustDiffer(Without(update, axis), Without(cache, axis)) ||
      (!IsOpen(cache[axis]) && update[axis] > cache[axis])) {
    Fail("the update {} must be like the cache {}, or shorter on axis {}", update, cache, axis);
  }
  if (start.rank() != 1 || (MustDiffer(start[0], 1) && MustDiffer(start[0], cache[0]))) {
    Fail("start is {}, but must have one position for each sample of the cache {}", start, cache);
  }
  Shape out = cache;
  for (int other = 0; other < cache.rank(); ++other) {
    if (other != axis) out[other] = MergeExtents(cache[other], update[other]);
  }
  return {out};
}

DTypes CacheTypes(const Node& node, const DTypes& in) {
  RequireType(node, in, 1, {DType::kInt32, DType::kInt64});
  RequireType(node, in, 2, {in[0]});
  return {in[0]};
}

void UpdateCache(const OpCall& call) {
  const auto& param = call.node.param<CacheParam>();
  const Tensor& cache = call.out[0];
  const Tensor& update = call.in[2];
  const Shape& shape = cache.shape();
  if (cache.raw() != call.in[0].raw()) Copy(call.in[0], cache);
  if (update.size() == 0) return;
  const int axis = ResolveAxis(param.axis, shape);
  const int64_t length = shape[axis];
  const int64_t count = update.shape()[axis];
  const int64_t width = shape.size(axis + 1, shape.rank());
  const size_t bytes = width * SizeOf(cache.dtype());
  const int64_t* starts = ReadIndices(call);
  for (int64_t line = 0; line < shape.size(0, axis); ++line) {
    const int64_t start = starts[call.in[1].size() == 1 ? 0 : line / shape.size(1, axis)];
    if (start < 0 || (!param.circular && start > length - count)) {
      Fail("{} positions from {} on do not fit into a cache of {}. Give a longer cache", count,
           start, length);
    }
    const int64_t first = start % length;
    const int64_t before_end = std::min(count, length - first);
    std::memcpy(ElementAt(cache, (line * length + first) * width),
                ElementAt(update, line * count * width), before_end * bytes);
    std::memcpy(ElementAt(cache, line * length * width),
                ElementAt(update, (line * count + before_end) * width),
                (count - before_end) * bytes);
  }
}

}  // namespace

REQUANT_REGISTER_OP(_requant_update_cache)
    .describe("The cache, with the update written at the start of each sample, or at one for all.")
    .inputs({"cache", "start", "update"})
    .params<CacheParam>()
    .set_attr<FInferShape>(CacheShape)
    .set_attr<FInferType>(CacheTypes)
    .set_attr<FInputUse>(OnInput(1, InputUse::kIndices))
    .set_attr<FResourceRequest>(ScratchForIndices)
    .set_attr<FInPlace>(FirstInput)
    .set_attr<FCompute>(UpdateCache);

}  // namespace requant
