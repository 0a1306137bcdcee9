#pragma once

// Multiplies float rows by the transpose of a matrix in groups.
//
// The data is cut into blocks of 32 values, or of 16 if the groups are that small. Each is rounded
// to int8 in steps of its largest size over 127. A result is then, in float32 and in this order,
//
//   0 + term of block 0 + term of block 1 + ... + bias
//   term = (dot - zero point * sum of the data's codes) * (weights' scale * data's step)
//
// where dot is the exact sum of the products of the codes. So the bits depend neither on the CPU,
// nor on the threads, nor on the other rows.

#include <algorithm>
#include <cstddef>
#include <vector>

#include "kernel/grouped/weights.h"
#include "kernel/isa.h"

namespace requant::kernel {

constexpr int DataBlockSize(const GroupShape& shape) { return std::min(shape.group, 32); }

struct DataBlock {
  float step;  ///< NaN if a value is not finite.
  float sum;
};

/// Some rows of rounded data, and one panel of weights.
struct GroupedPanel {
  const GroupedWeights& weights;
  int64_t index;
  int64_t rows;
  const int8_t* data;  ///< Each row has the weights' padded columns.
  const DataBlock* blocks;
  float* sums;  ///< 16 for each row, without the bias.
};

struct GroupedKernel {
  const char* name;
  Isa needs;
  void (*multiply)(const GroupedPanel& panel);
};

/// All for this architecture, the fastest first. The CPU may lack what some need.
const std::vector<const GroupedKernel*>& GroupedKernels();
const GroupedKernel& ChooseGroupedKernel(Isa isa);

size_t GroupedScratchBytes(const GroupShape& shape, int64_t rows);
/// `bias` may be null.
void MultiplyGrouped(const GroupedKernel& kernel, const GroupedWeights& weights, const float* bias,
                     const float* in, int64_t rows, float* out, std::byte* scratch);

namespace x86 {
extern const GroupedKernel kGroupedAvx512Vnni, kGroupedAvxVnni, kGroupedAvx2;
}
namespace arm {
extern const GroupedKernel kGroupedDotProduct;
}
namespace simd {
extern const GroupedKernel kGrouped;
}
namespace reference {
extern const GroupedKernel kGrouped;
}

}  // namespace requant::kernel
