#include "quantize/recipe/target.h"

#include <climits>

#include "interop/mxnet/stock_kernels.h"
#include "interop/onnx/export/integer_kernels.h"
#include "kernel/conv/integer_conv.h"
#include "operator/common.h"

namespace requant {
namespace {

WeightGrid ExactOnAvx2(const Node& /*layer*/, const WeightMatrix& matrix, DType /*data*/) {
  return {!kernel::IsDepthwise(matrix.groups(), matrix.group_inputs(), matrix.rows())};
}

bool HasNoKernel(const Node& /*node*/) { return false; }

constexpr TargetTraits kRequant{Always,
                                Always,
                                INT_MAX,
                                true,
                                ExactOnAvx2,
                                /*has_row_kernel=*/Always,
                                /*has_row_ranges=*/true,
                                /*has_functions=*/true,
                                /*has_known_costs=*/true,
                                /*folds_bias_adds=*/true,
                                /*shares_accumulators=*/true,
                                /*has_int16=*/true,
                                /*fuses_functions=*/true};
constexpr TargetTraits kMxnet{
    mxnet::HasInt8Kernel,           mxnet::GivesFloat,      1, false, mxnet::GridOf,
    /*has_row_kernel=*/HasNoKernel,
    /*has_row_ranges=*/false,       /*has_functions=*/false};
constexpr TargetTraits kOnnx{onnx::HasInt8Kernel, onnx::GivesFloat,       0, true, onnx::GridOf,
                             onnx::HasRowKernel,  /*has_row_ranges=*/true};

}  // namespace

const TargetTraits& TraitsOf(Target target) {
  if (target == Target::kMxnet) return kMxnet;
  return target == Target::kOnnx ? kOnnx : kRequant;
}

}  // namespace requant
