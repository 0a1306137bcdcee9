#pragma once

#include <memory>

#include "kernel/conv/integer_conv.h"
#include "kernel/matmul/micro_kernel.h"

namespace requant::kernel {

/// The one driver of the micro-kernels. The kernel must suit the weights. One for int16 also
/// takes int16 data, without a zero point.
std::unique_ptr<IntegerConv> PackGemmConv(Filter filter, const MicroKernel& kernel);

}  // namespace requant::kernel
