#include "quantize/recipe/target.h"

#include <array>
#include <climits>

#include "interop/mxnet/stock_kernels.h"
#include "interop/onnx/export/integer_kernels.h"
#include "kernel/conv/integer_conv.h"
#include "operator/common.h"
#include "quantize/choices.h"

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

struct TargetRow {
  Target target;
  const char* name;
  const TargetTraits& traits;
};

constexpr std::array kTargets{TargetRow{Target::kRequant, "requant", kRequant},
                              TargetRow{Target::kMxnet, "mxnet", kMxnet},
                              TargetRow{Target::kOnnx, "onnx", kOnnx}};

}  // namespace

const TargetTraits& TraitsOf(Target target) {
  for (const TargetRow& row : kTargets) {
    if (row.target == target) return row.traits;
  }
  Fail(ErrorKind::kInvalidOption, "there is no target with the number {}",
       static_cast<int>(target));
}

Target ParseTarget(const std::string& name) {
  Choices<Target> choices;
  for (const TargetRow& row : kTargets) choices.emplace_back(row.name, row.target);
  return Choose("target", name, choices);
}

}  // namespace requant
