#pragma once

// The parts of a transformer, as exporters spell them.

#include "graph/inference/shape_inference.h"
#include "graph/rewrite.h"
#include "graph_pass/analysis/matcher.h"

namespace requant {

/// A matcher that also knows what holds for inputs of any extents.
class ShapeMatcher : public Matcher {
 public:
  explicit ShapeMatcher(const Graph& matched);

  /// The shape of a float32 tensor with four axes.
  std::optional<Shape> HeadsShape(Found tensor) const;
  /// The elements of a list of extents, which may be open.
  std::optional<Shape> List(Found tensor) const;
  /// The element of a float32 tensor that has only one, and at most four axes.
  std::optional<float> Number(Found tensor) const;
  /// x for a transpose of x in this order.
  Found Transposed(Found tensor, const Shape& order) const;
  /// x for a function such as "mul" of x and a number. That goes to `number`.
  Found WithNumber(Found tensor, const std::string& function, float& number) const;

  const ShapeInference facts;
  const Readers readers;
};

/// Exchanges heads and positions.
inline const Shape kOtherHeadOrder{0, 2, 1, 3};

// Each takes the last node of its pattern, and gives the tensor that takes its place.

/// `is_cached` is what FindCachedAttention gives. Without `all`, it takes only those.
std::optional<Edge> JoinAttention(const ShapeMatcher& match, const std::vector<bool>& is_cached,
                                  bool all, Rewriter& rewriter, int id);
std::optional<Edge> JoinRotation(const ShapeMatcher& match, Rewriter& rewriter, int id);
std::optional<Edge> JoinRmsNorm(const ShapeMatcher& match, Rewriter& rewriter, int id);

}  // namespace requant
