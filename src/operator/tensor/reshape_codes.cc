#include "operator/tensor/reshape_codes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "requant/plugin/extents.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"

namespace requant {
namespace {

/// Applies all codes but kInferredExtent. Nothing if they do not fit the data.
std::optional<Shape> ApplyCodes(const Shape& target, const ReshapeCodes& codes, const Shape& data) {
  Shape result;
  int axis = 0;
  for (int i = 0; i < target.rank(); ++i) {
    const int64_t code = target[i];
    if (IsOpen(code) || (code >= kInferredExtent && code != codes.copy)) {
      result.push_back(code);
      ++axis;
    } else if (code == codes.copy_rest) {
      while (axis < data.rank()) result.push_back(data[axis++]);
    } else if (code == codes.copy && axis < data.rank()) {
      result.push_back(data[axis++]);
    } else if (code == codes.merge && axis + 1 < data.rank()) {
      result.push_back(MultiplyExtents(data[axis], data[axis + 1]));
      axis += 2;
    } else if (code == codes.split && axis < data.rank() && i + 2 < target.rank()) {
      int64_t first = target[++i];
      int64_t second = target[++i];
      if (std::max(first, second) < 0 || std::min(first, second) < kInferredExtent)
        return std::nullopt;
      if (std::min(first, second) == kInferredExtent) {
        const int64_t given = std::max(first, second);
        if (given == 0) return std::nullopt;
        (first == given ? second : first) = DivideExtent(data[axis], given);
      }
      if (MustDiffer(MultiplyExtents(first, second), data[axis++])) return std::nullopt;
      result.push_back(first);
      result.push_back(second);
    } else if (code == codes.drop && axis < data.rank() && !MustDiffer(data[axis], 1)) {
      ++axis;
    } else {
      return std::nullopt;
    }
  }
  return result;
}

int64_t SizeIfNotEmpty(Shape shape) {
  std::replace(shape.begin(), shape.end(), 0, 1);
  return shape.size();
}

/// As InferExtent below, where extents are open. Those with the same name cancel.
bool InferOpenExtent(Shape& shape, Shape data) {
  Shape given = shape;
  int64_t* inferred = std::find(shape.begin(), shape.end(), kInferredExtent);
  if (inferred != shape.end()) given[static_cast<int>(inferred - shape.begin())] = 1;
  for (int64_t& extent : given) {
    if (extent < 0 && !IsOpen(extent)) return false;
    int64_t* same = std::find(data.begin(), data.end(), extent);
    if (IsOpen(extent) && extent != kUnknownExtent && same != data.end()) *same = extent = 1;
  }
  const int64_t taken = CountElements(given);
  if (inferred == shape.end()) return !MustDiffer(taken, CountElements(data));
  *inferred = kUnknownExtent;
  if (IsOpen(taken) || taken == 0) return true;
  Shape open;
  for (int64_t& extent : data) {
    if (IsOpen(extent)) open.push_back(std::exchange(extent, 1));
  }
  if (data.size() % taken != 0) return open.rank() > 0;
  *inferred = MultiplyExtents(CountElements(open), data.size() / taken);
  return true;
}

/// Fills in one extent of kInferredExtent, and returns whether the shape then has as many elements
/// as `data`.
bool InferExtent(Shape& shape, const Shape& data) {
  int64_t* open = std::find(shape.begin(), shape.end(), kInferredExtent);
  if (open != shape.end()) {
    *open = 1;
    if (shape.has_open_extent()) return false;
    // In an empty batch, it is what it would be for one sample.
    *open = shape.size() == 0 ? SizeIfNotEmpty(data) / SizeIfNotEmpty(shape)
                              : data.size() / shape.size();
  }
  return !shape.has_open_extent() && shape.size() == data.size();
}

Shape Reversed(Shape shape) {
  std::reverse(shape.begin(), shape.end());
  return shape;
}

}  // namespace

Shape Reshaped(const Shape& data, const Shape& target, const ReshapeCodes& codes, bool reverse) {
  std::optional<Shape> result = reverse ? ApplyCodes(Reversed(target), codes, Reversed(data))
                                        : ApplyCodes(target, codes, data);
  const bool is_open = result && (HasOpen(*result) || HasOpen(data));
  if (!result || !(is_open ? InferOpenExtent(*result, data) : InferExtent(*result, data))) {
    Fail("data {} cannot be reshaped to {}. The model may take only one input size", data,
         HasOpen(target) ? ToString(target) : FieldText(target));
  }
  return reverse ? Reversed(*result) : *result;
}

}  // namespace requant
