#pragma once

// Finds patterns from their last node backwards.

#include <optional>

#include "requant/plugin/graph.h"
#include "requant/plugin/parameter.h"

namespace requant {

/// Each step takes the tensor that the one before found, or nothing, and looks behind it.
class Matcher {
 public:
  using Found = std::optional<Edge>;

  explicit Matcher(const Graph& matched) : graph(matched) {}

  Found Input(Found tensor, const char* op, int input = 0) const {
    if (!tensor || !graph.producer(*tensor).Is(op)) return std::nullopt;
    return graph.producer(*tensor).inputs[input];
  }

  /// An attribute of the tensor's node, if it is given and of this type.
  template <class T>
  std::optional<T> Attribute(Edge tensor, const char* name) const {
    const Attrs& attrs = graph.producer(tensor).attrs;
    const auto found = attrs.find(name);
    std::optional<T> value;
    return found != attrs.end() && ParseField(found->second, value) ? value : std::nullopt;
  }

  /// The one operand of `op`, if the other is a list of constants. That goes to `list`.
  Found BesideList(Found tensor, const char* op, Edge& list) const {
    for (const int side : {0, 1}) {
      const Found operand = Input(tensor, op, side);
      if (!operand) break;
      const Tensor& value = graph.producer(*operand).value;
      if (value.has_data() && value.shape().rank() == 1 && value.size() > 1) {
        list = *operand;
        return Input(tensor, op, 1 - side);
      }
    }
    return std::nullopt;
  }

  /// x for the mean of x along its last axis.
  Found Averaged(Found tensor) const {
    const Found data = Input(tensor, "mean");
    const bool fits = data && graph.producer(*tensor).attrs.size() == 2 &&
                      Attribute<Shape>(*tensor, "axis") == Shape{-1} &&
                      Attribute<bool>(*tensor, "keepdims") == true;
    return fits ? data : std::nullopt;
  }

  const Graph& graph;
};

}  // namespace requant
