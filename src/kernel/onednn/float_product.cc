#include <algorithm>

#include "core/memory.h"
#include "kernel/onednn/engine.h"
#include "kernel/onednn/float_conv.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

// oneDNN packs both sides of each block anew, which at this size costs a few percent. The blocks do
// not depend on the threads, so neither do the bits.
constexpr int64_t kMostRows = 192;
constexpr int64_t kMostCols = 256;

int64_t BlockOf(int64_t extent, int64_t most) {
  return RoundUp<int64_t>(CeilDiv(extent, CeilDiv(extent, most)), 16);
}

}  // namespace

void MultiplyFloats(int64_t m, int64_t n, int64_t k, FloatMatrix a, FloatMatrix b, float* c,
                    bool adds_to_c) {
  if (m == 0 || n == 0 || k == 0) {
    if (!adds_to_c) std::fill_n(c, m * n, 0);
    return;
  }
  const int64_t rows = BlockOf(m, kMostRows);
  const int64_t cols = BlockOf(n, kMostCols);
  const int64_t across = CeilDiv(n, cols);
  const int64_t grain = GrainFor(std::min(rows, m) * cols * (1 + k / 16));
  ParallelFor(CeilDiv(m, rows) * across, grain, [&](int64_t begin, int64_t end, int) {
    const OneOpenMpThread alone;
    for (int64_t block = begin; block < end; ++block) {
      const int64_t row = block / across * rows;
      const int64_t col = block % across * cols;
      if (dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', std::min(rows, m - row),
                     std::min(cols, n - col), k, 1, a.data + row * (a.transposed ? 1 : k),
                     a.transposed ? m : k, b.data + col * (b.transposed ? k : 1),
                     b.transposed ? k : n, adds_to_c ? 1 : 0, c + row * n + col,
                     n) != dnnl_success) {
        Fail("oneDNN cannot multiply a {} by {} matrix with a {} by {} one", m, k, k, n);
      }
    }
  });
}

}  // namespace requant::kernel
