// The codes of b are packed as the int16 micro-kernels read them: in panels of 16
// columns, with the codes of two neighbouring terms side by side in 32 bits.

#include "kernel/matmul/row_product.h"

#include <array>

#include "core/memory.h"
#include "core/strided.h"
#include "kernel/elementwise/math.h"
#include "kernel/matmul/micro_kernel.h"
#include "kernel/pieces.h"
#include "kernel/vectorized.h"

namespace requant::kernel {
namespace {

using detail::BitCast;
using namespace row_product;

constexpr int64_t kBlockRows = 20;
constexpr int64_t kBlockCols = 256;
constexpr int64_t kLanes = 8;

// Clang would ignore the alignment in a `using`.
typedef int32_t Ints __attribute__((vector_size(kLanes * sizeof(int32_t)), aligned(4), may_alias));

/// Sizes compare as these integers do, which lets a loop for the largest vectorize.
int32_t SizeBits(float value) { return BitCast<int32_t>(value) & INT32_MAX; }

float ScaleOfBits(int32_t size_bits) { return ScaleFor(BitCast<float>(size_bits)); }

/// The sum's last 16 bits are the nearest whole number.
uint32_t CodeBits(float steps) { return BitCast<uint32_t>(steps + 0x1.8p23F) & 0xFFFF; }

/// The pieces of the scratch memory.
struct Room : Pieces {
  Room(int64_t m, int64_t n, int64_t k, std::byte* scratch)
      : Pieces(scratch), steps(CeilDiv<int64_t>(k, 2)), cols(RoundUp(n, kPanelCols)) {
    Take(a_codes, m * steps * 2);
    Take(a_scales, m);
    Take(used_terms, steps * 2);
    Take(b_sizes, cols);
    Take(b_scales, cols);
    Take(b_inverses, cols);

    Take(panels, cols * steps);
    Take(transposed, std::max(m, n) * k);
  }

  int64_t steps;
  int64_t cols;
  int16_t* a_codes;
  float* a_scales;
  int32_t* used_terms;
  int32_t* b_sizes;
  float* b_scales;
  float* b_inverses;

  uint32_t* panels;
  float* transposed;
};

const float* RowMajor(FloatMatrix matrix, int64_t rows, int64_t cols, float* room) {
  if (!matrix.transposed) return matrix.data;
  CopyStrided({rows, cols}, sizeof(float), {const_cast<float*>(matrix.data), {1, rows}},
              {room, {cols, 1}});
  return room;
}

/// Returns the largest of a row's size bits, and marks its terms that are not zero.
int32_t MeasureRow(const float* row, int64_t k, int32_t* used) {
  Ints lanes{};
  int64_t term = 0;
  for (; term + kLanes <= k; term += kLanes) {
    const Ints sizes = *reinterpret_cast<const Ints*>(row + term) & INT32_MAX;
    lanes = lanes > sizes ? lanes : sizes;
    *reinterpret_cast<Ints*>(used + term) |= sizes;
  }
  int32_t largest = 0;
  for (int64_t lane = 0; lane < kLanes; ++lane) largest = std::max(largest, lanes[lane]);
  for (; term < k; ++term) {
    largest = std::max(largest, SizeBits(row[term]));
    used[term] |= SizeBits(row[term]);
  }
  return largest;
}

void RoundRows(const float* a, int64_t m, int64_t k, const Room room) {
  std::fill_n(room.used_terms, room.steps * 2, 0);
  // Each step is taken for several rows, so that none waits for the division just before it.
  for (int64_t first = 0; first < m; first += kBlockRows) {
    const int64_t rows = std::min(kBlockRows, m - first);
    std::array<int32_t, kBlockRows> largest;
    std::array<float, kBlockRows> inverses;
    for (int64_t i = 0; i < rows; ++i)
      largest[i] = MeasureRow(a + (first + i) * k, k, room.used_terms);
    for (int64_t i = 0; i < rows; ++i) {
      room.a_scales[first + i] = ScaleOfBits(largest[i]);
      inverses[i] = 1 / room.a_scales[first + i];
    }
    for (int64_t i = 0; i < rows; ++i) {
      const float* values = a + (first + i) * k;
      int16_t* codes = room.a_codes + (first + i) * room.steps * 2;
      codes[room.steps * 2 - 1] = 0;
      for (int64_t term = 0; term < k; ++term) {
        codes[term] = static_cast<int16_t>(CodeBits(values[term] * inverses[i]));
      }
    }
  }
}

void RoundColumns(const float* b, int64_t k, int64_t n, const Room room) {
  int32_t* const __restrict sizes = room.b_sizes;
  std::fill_n(sizes, room.cols, 0);
  for (int64_t term = 0; term < k; ++term) {
    if (room.used_terms[term] == 0) continue;
    for (int64_t col = 0; col < n; ++col) {
      sizes[col] = std::max(sizes[col], SizeBits(b[term * n + col]));
    }
  }
  float* const inverses = room.b_inverses;
  std::transform(sizes, sizes + room.cols, room.b_scales, ScaleOfBits);
  std::transform(room.b_scales, room.b_scales + n, inverses, [](float scale) { return 1 / scale; });
  for (int64_t step = 0; step < room.steps; ++step) {
    // A term that is unused or missing is masked, and any row stands in for it.
    const uint32_t even_mask = room.used_terms[2 * step] != 0 ? UINT32_MAX : 0;
    const uint32_t odd_mask = room.used_terms[2 * step + 1] != 0 ? UINT32_MAX : 0;
    const float* even = b + 2 * step * n;
    const float* odd = odd_mask != 0 ? even + n : even;
    const auto pack = [&](int64_t first, auto cols) {
      uint32_t* __restrict line = room.panels + first * room.steps + step * kPanelCols;
      for (int64_t i = 0; i < cols; ++i) {
        const float inverse = inverses[first + i];
        line[i] = (CodeBits(even[first + i] * inverse) & even_mask) |
                  (CodeBits(odd[first + i] * inverse) << 16 & odd_mask);
      }
      std::fill(line + cols, line + kPanelCols, 0);
    };
    int64_t col = 0;
    for (; col + kPanelCols <= n; col += kPanelCols) {
      pack(col, std::integral_constant<int64_t, kPanelCols>());
    }
    if (col < n) pack(col, n - col);
  }
}

/// Some rows and columns of c.
void MultiplyBlock(const MicroKernel& kernel, const Room room, int64_t first_row, int64_t rows,
                   int64_t first_col, int64_t n, float* c) {
  static constexpr std::array<int32_t, kPanelCols> kZeros{};
  const int64_t cols = std::min(kBlockCols, n - first_col);
  const int64_t stride = RoundUp(cols, kPanelCols);
  alignas(kAlignment) std::array<int32_t, kBlockRows * kBlockCols> sums;
  for (int64_t step = 0; step < room.steps; step += kStepsPerSum) {
    const int64_t steps = std::min(kStepsPerSum, room.steps - step);
    for (int64_t col = 0; col < cols; col += kPanelCols) {
      const uint32_t* panel = room.panels + (first_col + col) * room.steps + step * kPanelCols;
      kernel.multiply(
          {reinterpret_cast<uint8_t*>(room.a_codes + (first_row * room.steps + step) * 2),
           room.steps * kStepBytes, rows, reinterpret_cast<const std::byte*>(panel), steps,
           kZeros.data(), &sums[col], stride},
          1);
    }
    const bool is_last = step + steps == room.steps;
    const float* __restrict b_scales = room.b_scales + first_col;
    for (int64_t row = 0; row < rows; ++row) {
      const float a_scale = room.a_scales[first_row + row];
      const int32_t* line = &sums[row * stride];
      float* __restrict out = c + (first_row + row) * n + first_col;
      for (int64_t col = 0; col < cols; ++col) {
        const float total = static_cast<float>(line[col]) + (step > 0 ? out[col] : -0.0F);
        out[col] = is_last ? total * (a_scale * b_scales[col]) : total;
      }
    }
  }
}

}  // namespace

RowProduct::RowProduct(int64_t m, int64_t n, int64_t k)
    : m_(m), n_(n), k_(k), scratch_bytes_(Room(m, n, k, nullptr).bytes()) {}

void RowProduct::Run(FloatMatrix a, FloatMatrix b, float* c, std::byte* scratch) const {
  if (k_ == 0) return void(std::fill_n(c, m_ * n_, 0));
  const Room room(m_, n_, k_, scratch);
  const float* left = RowMajor(a, m_, k_, room.transposed);
  Vectorized([&] { RoundRows(left, m_, k_, room); });
  const float* right = RowMajor(b, k_, n_, room.transposed);
  const MicroKernel& kernel = ChooseWideMicroKernel(ActiveIsa());
  Vectorized([&] {
    RoundColumns(right, k_, n_, room);
    for (int64_t row = 0; row < m_; row += kBlockRows) {
      for (int64_t col = 0; col < n_; col += kBlockCols) {
        MultiplyBlock(kernel, room, row, std::min(kBlockRows, m_ - row), col, n_, c);
      }
    }
  });
}

}  // namespace requant::kernel
