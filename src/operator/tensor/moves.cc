#include "operator/tensor/moves.h"

#include <numeric>

namespace requant {

Shape Operands::list(int input) const {
  const Shape& listed = shape(input);
  if (listed.rank() > 1 || listed.size() > Shape::kMaxRank) {
    Fail("input {} is {}, but must be a list of at most {} numbers", input, listed,
         Shape::kMaxRank);
  }
  Shape numbers = Shape::Filled(static_cast<int>(listed.size()), 0);
  if (numbers.rank() == 0) return numbers;
  const Tensor tensor = symbolic_value(input);
  ConvertElements(tensor.raw(), tensor.dtype(), numbers.begin(), DType::kInt64, numbers.rank());
  return numbers;
}

double OnlyElement(const Tensor& tensor) {
  if (tensor.size() != 1) Fail("a tensor {} stands where one number is needed", tensor.shape());
  double element = 0;
  ConvertElements(tensor.raw(), tensor.dtype(), &element, DType::kFloat64, 1);
  return element;
}

DType NamedType(const std::string& name, DType otherwise) {
  if (name == "None" || name == "-1") return otherwise;
  const std::optional<DType> dtype = DTypeFromName(name);
  if (!dtype) Fail("there is no type '{}'", name);
  return IsFloating(*dtype) ? DType::kFloat32 : *dtype;
}

DTypes FirstType(const Node& node, const DTypes& in) { return SameTypes(node, {in[0]}); }

Shape Spliced(const Shape& values, int first, int last, const Shape& middle) {
  Shape result = Part(values, 0, first);
  for (const int64_t value : middle) result.push_back(value);
  for (const int64_t value : Part(values, last)) result.push_back(value);
  return result;
}

Shape AxesOf(const Shape& shape) {
  Shape axes = shape;
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape ResolveAxes(Shape axes, const Shape& shape) {
  for (int64_t& axis : axes) {
    axis = ResolveAxis(RequireClosed(axis), shape);
    if (std::count(axes.begin(), &axis, axis) > 0) Fail("axis {} is named twice", axis);
  }
  return axes;
}

Shape OrderAfterMoving(const Shape& data, const Shape& sources, const Shape& destinations) {
  const Shape from = ResolveAxes(sources, data);
  const Shape to = ResolveAxes(destinations, data);
  if (from.rank() != to.rank()) Fail("source and destination differ in length");
  Shape order;
  int64_t unmoved = 0;
  for (int place = 0; place < data.rank(); ++place) {
    while (std::count(from.begin(), from.end(), unmoved) > 0) ++unmoved;
    const auto moved = static_cast<int>(std::find(to.begin(), to.end(), place) - to.begin());
    order.push_back(moved < to.rank() ? from[moved] : unmoved++);
  }
  return order;
}

Shape OrderAfterRolling(const Shape& data, int64_t axis, int64_t start) {
  const int from = ResolveAxis(axis, data);
  const int64_t next = start == data.rank() ? start : ResolveAxis(start, data);
  return OrderAfterMoving(data, {from}, {from < next ? next - 1 : next});
}

View& View::Axis() {
  shape_.push_back(1);
  return *this;
}

View& View::Loop(int64_t extent, int64_t stride) {
  const int axis = shape_.rank() - 1;
  shape_[axis] = MultiplyExtents(shape_[axis], extent);
  if (extent != 1 && !IsOpen(extent)) {
    loop_extents_.push_back(extent);
    loop_strides_.push_back(stride);
    loop_axes_.push_back(axis);
  }
  return *this;
}

void View::Copy(const Tensor& data, const Tensor& result) const {
  if (result.size() == 0) return;
  Shape next_stride = result.strides();
  Shape result_strides = loop_extents_;
  for (int loop = loop_extents_.rank() - 1; loop >= 0; --loop) {
    int64_t& stride = next_stride[static_cast<int>(loop_axes_[loop])];
    result_strides[loop] = std::exchange(stride, stride * loop_extents_[loop]);
  }
  CopyStrided(loop_extents_, SizeOf(data.dtype()), {ElementAt(data, offset), loop_strides_},
              {result.raw(), result_strides});
}

std::function<void(Op&)> CopiesView(View (*rule)(const Node&, const Operands&)) {
  return [rule](Op& op) {
    op.set_attr<FInferShape>([rule](const Node& node, InputShapes& in) {
        return Shapes{rule(node, Operands(in)).shape()};
      })
        .set_attr<FInferType>(FirstType)
        .family(OfKind(OpKind::kMove))
        .set_attr<FCompute>([rule](const OpCall& call) {
          rule(call.node, Operands(call)).Copy(call.in[0], call.out[0]);
        })
        .set_attr<FFollowsLayout>(true)
        .set_attr<FMixesLayouts>(true);
  };
}

void AlsoMovesCodes(Op& op) {
  const std::string ours = "_requant_";
  const size_t stem = op.name.rfind(ours, 0) == 0 ? ours.size() : op.name.find_first_not_of('_');
  Op::Register(ours + "quantized_" + op.name.substr(stem)).family(MovesCodesLike(op.name));
}

}  // namespace requant
