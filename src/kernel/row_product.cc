// The codes of b are packed as the widened kernel of kernel/avx2/gemm.h reads them: in panels of 16
// columns, with the codes of two neighbouring terms side by side in 32 bits.

#include "kernel/row_product.h"

#include <array>

#include "core/memory.h"
#include "core/strided.h"
#include "kernel/avx2/gemm.h"
#include "kernel/math.h"
#include "kernel/vectorized.h"

namespace requant::kernel {
namespace {

using avx2::kPanelCols;
using detail::BitCast;

constexpr float kLargestCode = 2047;
constexpr int64_t kStepsPerSum = 256;  // 512 * 2047^2 < 2^31
constexpr int64_t kBlockRows = 40;

/// Sizes compare as these integers do, which lets a loop for the largest vectorize.
int32_t SizeBits(float value) { return BitCast<int32_t>(value) & INT32_MAX; }

float ScaleFor(int32_t size_bits) {
  return std::max(BitCast<float>(size_bits), 1e-30F) / kLargestCode;
}

/// The sum's last 16 bits are the nearest whole number.
uint32_t CodeBits(float steps) { return BitCast<uint32_t>(steps + 0x1.8p23F) & 0xFFFF; }

/// The pieces of the scratch memory.
struct Room {
  Room(int64_t m, int64_t n, int64_t k, std::byte* scratch)
      : steps(CeilDiv<int64_t>(k, 2)), cols(RoundUp(n, kPanelCols)), base(scratch) {
    Take(a_codes, m * steps * 2);
    Take(a_scales, m);
    Take(used_terms, steps * 2);
    Take(b_sizes, cols);
    Take(b_scales, cols);
    Take(b_inverses, cols);
    Take(b_pairs, cols);
    Take(panels, cols * steps);
    Take(transposed, std::max(m, n) * k);
  }

  template <class T>
  void Take(T*& piece, int64_t count) {
    piece = base == nullptr ? nullptr : reinterpret_cast<T*>(base + bytes);
    bytes += Aligned(count * sizeof(T));
  }

  int64_t steps;
  int64_t cols;
  std::byte* base;
  size_t bytes = 0;
  int16_t* a_codes;
  float* a_scales;
  int32_t* used_terms;
  int32_t* b_sizes;
  float* b_scales;
  float* b_inverses;
  uint32_t* b_pairs;
  uint32_t* panels;
  float* transposed;
};

const float* RowMajor(FloatMatrix matrix, int64_t rows, int64_t cols, float* room) {
  if (!matrix.transposed) return matrix.data;
  CopyStrided({rows, cols}, sizeof(float), {const_cast<float*>(matrix.data), {1, rows}},
              {room, {cols, 1}});
  return room;
}

void RoundRows(const float* a, int64_t m, int64_t k, const Room& room) {
  int32_t* const used = room.used_terms;
  std::fill_n(used, room.steps * 2, 0);
  for (int64_t row = 0; row < m; ++row, a += k) {
    int32_t largest = 0;
    for (int64_t term = 0; term < k; ++term) {
      largest = std::max(largest, SizeBits(a[term]));
      used[term] |= SizeBits(a[term]);
    }
    room.a_scales[row] = ScaleFor(largest);
    const float inverse = 1 / room.a_scales[row];
    int16_t* codes = room.a_codes + row * room.steps * 2;
    codes[room.steps * 2 - 1] = 0;
    for (int64_t term = 0; term < k; ++term) {
      codes[term] = static_cast<int16_t>(CodeBits(a[term] * inverse));
    }
  }
}

void RoundColumns(const float* b, int64_t k, int64_t n, const Room& room) {
  int32_t* const sizes = room.b_sizes;
  std::fill_n(sizes, room.cols, 0);
  for (int64_t term = 0; term < k; ++term) {
    if (room.used_terms[term] == 0) continue;
    for (int64_t col = 0; col < n; ++col) {
      sizes[col] = std::max(sizes[col], SizeBits(b[term * n + col]));
    }
  }
  float* const inverses = room.b_inverses;
  std::transform(sizes, sizes + room.cols, room.b_scales, ScaleFor);
  std::transform(room.b_scales, room.b_scales + n, inverses, [](float scale) { return 1 / scale; });
  uint32_t* const pairs = room.b_pairs;
  for (int64_t step = 0; step < room.steps; ++step) {
    std::fill_n(pairs, room.cols, 0);
    for (int half = 0; half < 2; ++half) {
      if (room.used_terms[2 * step + half] == 0) continue;
      const float* values = b + (2 * step + half) * n;
      for (int64_t col = 0; col < n; ++col) {
        pairs[col] |= CodeBits(values[col] * inverses[col]) << (16 * half);
      }
    }
    for (int64_t col = 0; col < room.cols; col += kPanelCols) {
      std::memcpy(room.panels + col * room.steps + step * kPanelCols, pairs + col,
                  kPanelCols * sizeof(uint32_t));
    }
  }
}

void MultiplyPanel(const avx2::PanelProduct& product) {
#ifdef __x86_64__
  if (ActiveIsa() >= Isa::kAvx2) return avx2::MultiplyPanel(avx2::Dot::kWidened, product);
#endif
  const auto* panel = reinterpret_cast<const uint32_t*>(product.panel);
  for (int64_t row = 0; row < product.rows; ++row) {
    const auto* codes = reinterpret_cast<const int16_t*>(product.data + row * product.data_stride);
    std::array<int32_t, kPanelCols> sums{};
    for (int64_t step = 0; step < product.steps; ++step) {
      for (int64_t col = 0; col < kPanelCols; ++col) {
        const uint32_t pair = panel[step * kPanelCols + col];
        sums[col] += codes[2 * step] * static_cast<int16_t>(pair) +
                     codes[2 * step + 1] * static_cast<int16_t>(pair >> 16);
      }
    }
    std::copy(sums.begin(), sums.end(), product.sums + row * product.sums_stride);
  }
}

/// Some rows of one panel of c.
void MultiplyBlock(const Room& room, int64_t first_row, int64_t rows, int64_t first_col, int64_t n,
                   float* c) {
  static constexpr std::array<int32_t, kPanelCols> kZeros{};
  std::array<int32_t, kBlockRows * kPanelCols> sums;
  std::array<float, kBlockRows * kPanelCols> totals;
  for (int64_t step = 0; step < room.steps; step += kStepsPerSum) {
    MultiplyPanel(
        {reinterpret_cast<uint8_t*>(room.a_codes + (first_row * room.steps + step) * 2),
         room.steps * avx2::kStepBytes, rows,
         reinterpret_cast<std::byte*>(room.panels + first_col * room.steps + step * kPanelCols),
         std::min(kStepsPerSum, room.steps - step), kZeros.data(), sums.data(), kPanelCols});
    for (int64_t i = 0; i < rows * kPanelCols; ++i) {
      totals[i] = static_cast<float>(sums[i]) + (step > 0 ? totals[i] : 0);
    }
  }
  std::array<float, kPanelCols> b_scales;
  std::copy_n(room.b_scales + first_col, kPanelCols, b_scales.begin());
  for (int64_t row = 0; row < rows; ++row) {
    const float a_scale = room.a_scales[first_row + row];
    float* values = &totals[row * kPanelCols];
    for (int64_t col = 0; col < kPanelCols; ++col) values[col] *= a_scale * b_scales[col];
    float* out = c + (first_row + row) * n + first_col;
    // With a constant size, the copy is two vector stores.
    if (first_col + kPanelCols <= n) {
      std::memcpy(out, values, kPanelCols * sizeof(float));
    } else {
      std::copy_n(values, n - first_col, out);
    }
  }
}

}  // namespace

RowProduct::RowProduct(int64_t m, int64_t n, int64_t k)
    : m_(m), n_(n), k_(k), scratch_bytes_(Room(m, n, k, nullptr).bytes) {}

void RowProduct::Run(FloatMatrix a, FloatMatrix b, float* c, std::byte* scratch) const {
  if (k_ == 0) return void(std::fill_n(c, m_ * n_, 0));
  const Room room(m_, n_, k_, scratch);
  const float* left = RowMajor(a, m_, k_, room.transposed);
  Vectorized([&] { RoundRows(left, m_, k_, room); });
  const float* right = RowMajor(b, k_, n_, room.transposed);
  Vectorized([&] {
    RoundColumns(right, k_, n_, room);
    for (int64_t row = 0; row < m_; row += kBlockRows) {
      for (int64_t col = 0; col < n_; col += kPanelCols) {
        MultiplyBlock(room, row, std::min(kBlockRows, m_ - row), col, n_, c);
      }
    }
  });
}

}  // namespace requant::kernel
