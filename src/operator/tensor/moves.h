#pragma once

// What the operators that make, move and index elements share. They take any element type.

#include "operator/quantization/ranges.h"

namespace requant {

/// A node's inputs, for a rule that serves both its shape inference and its forward.
class Operands {
 public:
  explicit Operands(const InputShapes& in) : shapes_(&in) {}
  explicit Operands(const OpCall& call) : tensors_(&call.in) {}

  const Shape& shape(int input) const {
    return shapes_ != nullptr ? (*shapes_)[input] : (*tensors_)[input].shape();
  }

  /// These three are as in InputShapes. A forward finds nothing open.
  const Shape& symbolic(int input) const {
    return shapes_ != nullptr ? shapes_->symbolic(input) : shape(input);
  }
  Shape symbolic(int input, int usual_rank) const {
    return shapes_ != nullptr ? shapes_->symbolic(input, usual_rank) : shape(input);
  }
  Tensor symbolic_value(int input) const {
    return shapes_ != nullptr ? shapes_->symbolic_value(input) : (*tensors_)[input];
  }
  /// The elements of an input that lists extents or axes. Those that only a run will tell are open.
  Shape list(int input) const;
  /// The first input's. Shape inference, which has no use for them, gets zeros.
  Shape strides() const {
    return shapes_ != nullptr ? Shape::Filled(Shape::kMaxRank, 0) : (*tensors_)[0].strides();
  }

 private:
  const InputShapes* shapes_ = nullptr;
  const std::vector<Tensor>* tensors_ = nullptr;
};

/// The one element of a tensor. Throws if it has more or none.
double OnlyElement(const Tensor& tensor);

/// The type that a `dtype` attribute names, or `otherwise` for None. Every float type is float32.
DType NamedType(const std::string& name, DType otherwise = DType::kFloat32);

/// All outputs have the first input's type.
DTypes FirstType(const Node& node, const DTypes& in);

/// The values on the axes [first, last).
inline Shape Part(const Shape& values, int first, int last = Shape::kMaxRank) {
  return {values.begin() + first, values.begin() + std::min(last, values.rank())};
}
/// `values` with `middle` in place of the axes [first, last).
Shape Spliced(const Shape& values, int first, int last, const Shape& middle);
inline Shape Without(const Shape& values, int axis) { return Spliced(values, axis, axis + 1, {}); }
/// 0, 1 and so on: all axes of `shape`.
Shape AxesOf(const Shape& shape);
/// ResolveAxis for each. Throws if one is named twice.
Shape ResolveAxes(Shape axes, const Shape& shape);

/// The axes of `data` in their new order, as in NumPy's moveaxis.
Shape OrderAfterMoving(const Shape& data, const Shape& sources, const Shape& destinations);
/// Likewise for rollaxis.
Shape OrderAfterRolling(const Shape& data, int64_t axis, int64_t start);

/// The address of the element at `offset` in a tensor's memory.
inline std::byte* ElementAt(const Tensor& tensor, int64_t offset) {
  return static_cast<std::byte*>(tensor.raw()) +
         offset * static_cast<int64_t>(SizeOf(tensor.dtype()));
}

/// A result that reads its data at fixed strides. Each of its axes is a nest of loops.
class View {
 public:
  /// Starts the result's next axis, with extent 1.
  View& Axis();
  /// Nests a loop inside those of that axis.
  View& Loop(int64_t extent, int64_t stride);

  const Shape& shape() const { return shape_; }
  void Copy(const Tensor& data, const Tensor& result) const;

  int64_t offset = 0;  ///< Of the first element that is read.

 private:
  Shape shape_;
  Shape loop_extents_;
  Shape loop_strides_;
  Shape loop_axes_;
};

/// For Op::family: the result is a view of the first input, in any layout.
std::function<void(Op&)> CopiesView(View (*rule)(const Node&, const Operands&));

/// For Op::family, last in the chain: registers the quantized form `_requant_quantized_NAME`, which
/// moves the codes of the first input.
void AlsoMovesCodes(Op& op);

}  // namespace requant
