#include "operator/nn/weight_matrix.h"

#include "kernel/elementwise/elementwise.h"
#include "operator/common.h"

namespace requant {

WeightMatrix::WeightMatrix(const Shape& weight, const WeightInfo& info)
    : shape_(weight), info_(info) {
  if (weight.rank() < 2 || weight.rank() > 5 || weight.size() == 0 ||
      weight[0] % info.groups != 0) {
    Fail(
        "a weight of shape {} does not suit a layer with {} group(s). Check that the parameter "
        "file is this model's",
        weight, info.groups);
  }
  group_outputs_ = info.transposed ? weight[1] : weight[0] / info.groups;
  group_inputs_ = info.transposed ? weight[0] / info.groups : weight[1];
  taps_ = weight.size(2, weight.rank());
}

Shape WeightMatrix::WeightStrides() const {
  const int64_t group = group_outputs_ * cols();
  if (info_.transposed) return {group, taps_, 1, group_outputs_ * taps_};
  return {group, cols(), 1, taps_};
}

void WeightMatrix::ToRows(const Tensor& weight, void* rows) const {
  CopyStrided(SplitShape(), SizeOf(weight.dtype()), {weight.raw(), WeightStrides()},
              {rows, Strides(SplitShape(), Layout::kRowMajor)});
}

Tensor WeightMatrix::ToRows(const Tensor& weight) const {
  Tensor matrix(weight.dtype(), {rows(), cols()});
  ToRows(weight, matrix.raw());
  return matrix;
}

Tensor WeightMatrix::FromRows(const Tensor& rows) const {
  Tensor weight(rows.dtype(), shape_);
  CopyStrided(SplitShape(), SizeOf(rows.dtype()),
              {rows.raw(), Strides(SplitShape(), Layout::kRowMajor)},
              {weight.raw(), WeightStrides()});
  return weight;
}

Tensor WeightMatrix::WithRowsScaled(const Tensor& weight, std::vector<float> factors) const {
  const int64_t groups = info_.groups;
  const Shape split = info_.transposed ? Shape{groups, group_inputs_, group_outputs_, taps_}
                                       : Shape{groups, 1, group_outputs_, cols()};
  const Tensor scaled(DType::kFloat32, split);
  kernel::Binary("mul").Apply(
      weight.Reshaped(split),
      Tensor::View(factors.data(), DType::kFloat32, {groups, 1, group_outputs_, 1}), scaled);
  return scaled.Reshaped(shape_);
}

Shape WeightMatrix::RangeShape() const {
  if (info_.transposed && info_.groups > 1) return {rows()};
  Shape shape = Shape::Filled(shape_.rank(), 1);
  shape[info_.transposed ? 1 : 0] = rows();
  return shape;
}

}  // namespace requant
