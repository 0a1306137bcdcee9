#include "operator/matrix/contraction.h"

#include <algorithm>
#include <map>

#include "kernel/elementwise/cast.h"
#include "kernel/onednn/float_conv.h"
#include "operator/elementwise/elementwise.h"

namespace requant {
namespace {

/// A node's contraction, and the extent of each letter.
struct Sized : Contraction {
  Sized(const Node& node, const Shapes& shapes) {
    std::vector<int> ranks(shapes.size());
    std::transform(shapes.begin(), shapes.end(), ranks.begin(), std::mem_fn(&Shape::rank));
    Contraction::operator=((*FamilyOf<ContractionRule>(node))(node, ranks));
    for (size_t input = 0; input < shapes.size(); ++input) {
      for (int axis = 0; axis < ranks[input]; ++axis) {
        const int64_t own = shapes[input][axis];
        int64_t& extent = extents.try_emplace(operands[input][axis], own).first->second;
        if (MustDiffer(own, extent) && !(broadcasts && (own == 1 || extent == 1))) {
          Fail("axis {} of {} is multiplied with one of extent {}", axis, shapes[input], extent);
        }
        extent = broadcasts ? BroadcastExtents(extent, own) : MergeExtents(extent, own);
      }
    }
  }

  Shape ShapeOf(const std::string& letters) const {
    Shape shape;
    for (const char letter : letters) shape.push_back(extents.at(letter));
    return shape;
  }

  std::map<char, int64_t> extents;
};

struct Operand {
  Tensor data;
  std::string letters;

  /// With its axes in another order. It is repeated along a letter that it lacks.
  Tensor Arranged(const Sized& sized, const std::string& order) const {
    const Shape shape = sized.ShapeOf(order);
    if (order == letters && shape == data.shape()) return data;
    const Shape own = BroadcastStrides(data, data.shape().rank());
    Shape strides = Shape::Filled(shape.rank(), 0);
    for (int axis = 0; axis < own.rank(); ++axis) {
      strides[static_cast<int>(order.find(letters[axis]))] += own[axis];
    }
    Tensor arranged(data.dtype(), shape);
    CopyStrided(shape, SizeOf(data.dtype()), {data.raw(), strides},
                {arranged.raw(), arranged.strides()});
    return arranged;
  }
};

/// `sizes` are the count, m, n and k. Integers are unsigned, so that they wrap around.
template <class T>
void MultiplyEach(const Shape& sizes, const Tensor& lhs, const Tensor& rhs, const Tensor& out) {
  const int64_t m = sizes[1];
  const int64_t n = sizes[2];
  const int64_t k = sizes[3];
  for (int64_t index = 0; index < sizes[0]; ++index) {
    const T* a = static_cast<const T*>(lhs.raw()) + index * m * k;
    const T* b = static_cast<const T*>(rhs.raw()) + index * k * n;
    T* c = static_cast<T*>(out.raw()) + index * m * n;
    if constexpr (std::is_same_v<T, float>) {
      constexpr int64_t kWorthACall = 256;
      if (m * n * k >= kWorthACall) {
        kernel::MultiplyFloats(m, n, k, {a, false}, {b, false}, c);
        continue;
      }
    }
    for (int64_t place = 0; place < m * n; ++place) {
      c[place] = 0;
      for (int64_t i = 0; i < k; ++i) c[place] += a[place / n * k + i] * b[i * n + place % n];
    }
  }
}

/// Sums over the letters that are not `needed` later.
Operand MultiplyPair(const Sized& sized, const Operand& a, const Operand& b,
                     const std::string& needed) {
  std::string batch, rows, columns, summed, seen;
  for (const char letter : a.letters + b.letters) {
    if (HasLetter(seen, letter)) continue;
    seen += letter;
    std::string& kept = !HasLetter(a.letters, letter)  ? columns
                        : HasLetter(b.letters, letter) ? batch
                                                       : rows;
    (HasLetter(needed, letter) ? kept : summed) += letter;
  }
  const std::string letters = batch + rows + columns;
  const Tensor product(a.data.dtype(), sized.ShapeOf(letters));
  Shape sizes;
  for (const std::string& group : {batch, rows, columns, summed}) {
    sizes.push_back(sized.ShapeOf(group).size());
  }
  const auto multiply = product.dtype() == DType::kFloat32   ? MultiplyEach<float>
                        : product.dtype() == DType::kFloat64 ? MultiplyEach<double>
                                                             : MultiplyEach<uint64_t>;
  multiply(sizes, a.Arranged(sized, batch + rows + summed),
           b.Arranged(sized, batch + summed + columns), product);
  return {product, letters};
}

void Contract(const OpCall& call) {
  const Tensor& out = call.out[0];
  const DType real = out.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const DType work = IsFloating(out.dtype()) ? real : DType::kInt64;
  Shapes shapes(call.in.size());
  std::transform(call.in.begin(), call.in.end(), shapes.begin(), std::mem_fn(&Tensor::shape));
  const Sized sized(call.node, shapes);
  const auto operand = [&](size_t input) -> Operand {
    if (input == call.in.size()) return {Tensor({}, std::vector{1.0F}).As(work), ""};
    const Tensor& given = call.in[input];
    const Tensor data = given.dtype() == work ? given : Tensor(work, given.shape());
    kernel::Cast(given, data);
    return {data, sized.operands[input]};
  };
  Operand product = operand(0);
  // A lone operand is multiplied by 1.
  for (size_t input = 1; input < std::max<size_t>(call.in.size(), 2); ++input) {
    std::string needed = sized.result;
    for (size_t later = input + 1; later < call.in.size(); ++later) needed += sized.operands[later];
    product = MultiplyPair(sized, product, operand(input), needed);
  }
  kernel::Cast(product.Arranged(sized, sized.result), out);
  if (sized.factor != 1) kernel::Unary("mul", sized.factor).Apply(out, out);
}

}  // namespace

std::function<void(Op&)> Contracts(ContractionRule describe) {
  return [=](Op& op) {
    op.set_attr<FFamily>(describe)
        .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
          Shapes shapes(in.size());
          for (int input = 0; input < in.size(); ++input) shapes[input] = in.symbolic(input);
          const Sized sized(node, shapes);
          const bool gets_axis = sized.result.empty() && sized.at_least_one_axis;
          return Shapes{gets_axis ? Shape{1} : sized.ShapeOf(sized.result)};
        })
        .set_attr<FInferType>(SameTypes)
        .set_attr<FCompute>(Contract)
        .set_attr<FDependsOnCpu>(Always);
  };
}

}  // namespace requant
