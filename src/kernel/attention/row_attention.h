#pragma once

// AttentionProducts::kRows with the passes between the products joined. It gives the bits of
// RowProduct and the softmax, for a few queries at a time, which stay in the first-level cache.

#include <algorithm>
#include <cstddef>

#include "kernel/attention/attention.h"
#include "kernel/matmul/panels.h"
#include "kernel/pieces.h"

namespace requant::kernel::simd {

/// The heads that go through the products as one matrix.
struct HeadGroup {
  int64_t sample;
  int64_t first_head;
  int64_t heads;
};

/// The pieces of the scratch memory. Keys are padded to whole panels.
struct RowAttentionRoom : Pieces {
  RowAttentionRoom(const Attention& work, int64_t heads, std::byte* scratch)
      : Pieces(scratch),
        rows(heads * work.query_count),
        line(RoundUp(work.key_count, kPanelCols)),
        block_rows(std::clamp<int64_t>(4096 / line / 6 * 6, 6, kMostRows)) {
    const int64_t widest = std::max(line, work.value_width);
    Take(query_codes, rows * work.width);
    Take(query_scales, rows);
    Take(key_codes, line * work.width);
    Take(key_scales, line);
    Take(panels, line * std::max(work.width, work.value_width) / 2);
    Take(share_codes, rows * line);
    Take(share_scales, rows);
    Take(value_scales, work.value_width);
    Take(inverses, std::max({widest, work.query_count, kMostRows}));
    Take(used, std::max(line, work.width));
    Take(kept, line);
    Take(addends, line);
    Take(zeros, widest);
    Take(sums, kMostRows * work.value_width + block_rows * line);
    Take(logits, block_rows * line);
  }

  static constexpr int64_t kMostRows = 24;

  int64_t rows;
  int64_t line;
  int64_t block_rows;
  int16_t* query_codes;
  float* query_scales;
  int16_t* key_codes;
  float* key_scales;
  uint32_t* panels;  ///< The keys', and later the values'.
  int16_t* share_codes;
  float* share_scales;
  float* value_scales;
  float* inverses;
  int32_t* used;  ///< Not 0 for each term that some row on the left of a product has.
  /// A logit is (the scaled score & kept) + addend.
  uint32_t* kept;
  float* addends;
  int32_t* zeros;
  int32_t* sums;
  float* logits;
};

/// 0 for the shapes that TryAttendByRows never takes.
size_t RowAttentionBytes(const Attention& work, int64_t heads);

/// On the calling thread. Returns false, with nothing written, for the rare data that needs more
/// care: a number that is not finite, a query that sees no key, or a term that is 0 in all queries.
bool TryAttendByRows(const Attention& work, const HeadGroup& group, std::byte* scratch);

}  // namespace requant::kernel::simd
