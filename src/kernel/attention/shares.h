#pragma once

// What both ways to compute attention do between their two products.

#include <algorithm>

#include "kernel/attention/attention.h"
#include "kernel/isa.h"
#include "kernel/reduction/softmax_block.h"

namespace requant::kernel::attention {

/// So many queries go through the softmax together.
constexpr int64_t kBlockRows = 24;

struct Query {
  int64_t sample;
  int64_t head;
  int64_t token;
};

/// Turns a query's first `count` scores into logits. `logits` may be `scores`.
inline void WriteLogits(const Attention& work, const Query& query, const float* scores,
                        int64_t count, float* logits) {
  const float scale = work.scale;
  const float divisor = work.divisor;
  const float fill = work.fill;
  if (scale != 1 || logits != scores) {
    for (int64_t key = 0; key < count; ++key) logits[key] = scores[key] * scale;
  }
  if (divisor != 1) {
    for (int64_t key = 0; key < count; ++key) logits[key] /= divisor;
  }
  if (work.bias.data != nullptr) {
    const float* bias = work.bias.At(query.sample, query.head, query.token);
    const int64_t step = work.bias.element_step;
    if (step == 1) {
      for (int64_t key = 0; key < count; ++key) logits[key] += bias[key];
    } else {
      for (int64_t key = 0; key < count; ++key) logits[key] += bias[key * step];
    }
  }
  if (work.mask.data != nullptr) {
    // As bytes, since compilers do not vectorize loads of bool.
    const auto* mask =
        reinterpret_cast<const uint8_t*>(work.mask.At(query.sample, query.head, query.token));
    if (work.mask.element_step == 1) {
      for (int64_t key = 0; key < count; ++key) logits[key] = mask[key] != 0 ? logits[key] : fill;
    } else if (count > 0 && mask[0] == 0) {
      std::fill_n(logits, count, fill);
    }
  }
}

/// In place, for rows that lie side by side and are not empty.
inline void WriteShares(const Attention& work, float* logits, int64_t rows, int64_t length) {
  const SoftmaxBlock block{{rows, length, 1}, 1, 1.44269504F, logits, logits};
  ActiveIsa() == Isa::kScalar ? reference::Softmax(block) : simd::Softmax(block);
  for (float* row = logits; work.safe_softmax && row < logits + rows * length; row += length) {
    // One NaN spreads to the whole row.
    if (std::isnan(row[0])) std::fill_n(row, length, 0.0F);
  }
}

size_t OrderedScratchBytes(const Attention& work);
void AttendInOrder(const Attention& work, std::byte* scratch);

}  // namespace requant::kernel::attention
