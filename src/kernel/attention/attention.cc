// Attention by two matrix products for each head. Its scores stay in the processor's cache.

#include "kernel/attention/attention.h"

#include <numeric>

#include "core/memory.h"
#include "core/strided.h"
#include "kernel/attention/row_attention.h"
#include "kernel/attention/shares.h"
#include "kernel/matmul/row_product.h"
#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel {
namespace {

using attention::kBlockRows;

/// One head at a time, or one group of them.
class HeadProducts {
 public:
  explicit HeadProducts(const Attention& work)
      : work_(work),
        heads_(work.joins_groups ? std::gcd(work.keys.group, work.values.group) : 1),
        rows_(heads_ * work.query_count),
        line_(work.padded_sum ? RoundUp(work.key_count, softmax::kPartials) : work.key_count),
        scoring_(rows_, work.key_count, work.width),
        weighing_(rows_, work.value_width, work.key_count) {
    const int64_t widest = std::max(work.width, work.value_width);
    left_bytes_ = Aligned(rows_ * widest * sizeof(float));
    right_bytes_ = Aligned(work.key_count * widest * sizeof(float));
    score_bytes_ = Aligned(rows_ * work.key_count * sizeof(float));
    line_bytes_ = Aligned(kBlockRows * line_ * sizeof(float));
    if (work.products == AttentionProducts::kRows)
      joined_bytes_ = simd::RowAttentionBytes(work, heads_);
  }

  int64_t count() const { return work_.samples * work_.heads / heads_; }
  int64_t grain() const { return GrainFor(rows_ * work_.key_count); }
  size_t scratch_bytes() const {
    const size_t for_products = work_.products == AttentionProducts::kRows
                                    ? std::max(scoring_.scratch_bytes(), weighing_.scratch_bytes())
                                    : 0;
    return std::max(joined_bytes_,
                    left_bytes_ + right_bytes_ + score_bytes_ + line_bytes_ + for_products);
  }

  void Run(int64_t index, std::byte* scratch) const {
    const Attention& w = work_;
    const int64_t sample = index * heads_ / w.heads;
    const int64_t head = index * heads_ % w.heads;
    if (joined_bytes_ > 0 && ActiveIsa() != Isa::kScalar &&
        simd::TryAttendByRows(w, {sample, head, heads_}, scratch)) {
      return;
    }
    const auto take = [&](size_t bytes) {
      scratch += bytes;
      return reinterpret_cast<float*>(scratch - bytes);
    };
    float* left = take(left_bytes_);
    float* right = take(right_bytes_);
    float* scores = take(score_bytes_);
    float* lines = take(line_bytes_);
    const bool by_rows = w.products == AttentionProducts::kRows;

    for (int64_t member = 0; member < heads_; ++member) {
      Gather(w.queries.At(sample, head + member, 0), w.queries.token_step, w.query_count, w.width,
             w.query_scale, left + member * w.query_count * w.width);
    }
    CopyStrided({w.width, w.key_count}, sizeof(float),
                {const_cast<float*>(w.keys.At(sample, head, 0)), {1, w.keys.token_step}},
                {right, {w.key_count, 1}});
    if (w.key_scale != 1) Scale(right, w.width * w.key_count, w.key_scale);
    by_rows ? scoring_.Run({left, false}, {right, false}, scores, scratch)
            : MultiplyFloats(rows_, w.key_count, w.width, {left, false}, {right, false}, scores);
    for (int64_t first = 0; first < rows_ && line_ > 0; first += kBlockRows) {
      Normalize(sample, head, first, scores + first * w.key_count, lines);
    }
    Gather(w.values.At(sample, head, 0), w.values.token_step, w.key_count, w.value_width, 1, right);
    by_rows
        ? weighing_.Run({scores, false}, {right, false}, left, scratch)
        : MultiplyFloats(rows_, w.value_width, w.key_count, {scores, false}, {right, false}, left);
    for (int64_t row = 0; row < rows_; ++row) {
      std::copy_n(left + row * w.value_width, w.value_width,
                  w.out.At(sample, head + row / w.query_count, row % w.query_count));
    }
  }

 private:
  static void Gather(const float* from, int64_t step, int64_t rows, int64_t cols, float factor,
                     float* to) {
    Vectorized([=] {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t col = 0; col < cols; ++col)
          to[row * cols + col] = from[row * step + col] * factor;
      }
    });
  }

  static void Scale(float* values, int64_t count, float factor) {
    Vectorized([=] {
      for (int64_t i = 0; i < count; ++i) values[i] *= factor;
    });
  }

  /// Turns the scores of a block of rows into shares.
  void Normalize(int64_t sample, int64_t head, int64_t first, float* scores, float* room) const {
    const int64_t count = std::min(kBlockRows, rows_ - first);
    const int64_t keys = work_.key_count;
    float* lines = line_ == keys ? scores : room;
    Vectorized([&] {
      for (int64_t row = 0; row < count; ++row) {
        const attention::Query query{sample, head + (first + row) / work_.query_count,
                                     (first + row) % work_.query_count};
        attention::WriteLogits(work_, query, scores + row * keys, keys, lines + row * line_);
        std::fill(lines + row * line_ + keys, lines + (row + 1) * line_, -INFINITY);
      }
    });
    attention::WriteShares(work_, lines, count, line_);
    for (int64_t row = 0; lines != scores && row < count; ++row)
      std::copy_n(lines + row * line_, keys, scores + row * keys);
  }

  const Attention& work_;
  int64_t heads_;
  int64_t rows_;
  int64_t line_;
  RowProduct scoring_;
  RowProduct weighing_;
  size_t left_bytes_ = 0;
  size_t right_bytes_ = 0;
  size_t score_bytes_ = 0;
  size_t line_bytes_ = 0;
  size_t joined_bytes_ = 0;
};

bool HasNoResult(const Attention& work) {
  return work.samples == 0 || work.heads == 0 || work.query_count == 0 || work.value_width == 0;
}

}  // namespace

size_t AttentionScratchBytes(const Attention& work) {
  if (HasNoResult(work)) return 0;
  return WorkerCount() * (work.products == AttentionProducts::kOrdered
                              ? attention::OrderedScratchBytes(work)
                              : HeadProducts(work).scratch_bytes());
}

void Attend(const Attention& work, std::byte* scratch) {
  if (HasNoResult(work)) return;
  if (work.products == AttentionProducts::kOrdered) return attention::AttendInOrder(work, scratch);
  const HeadProducts products(work);
  ParallelFor(products.count(), products.grain(), [&](int64_t begin, int64_t end, int worker) {
    for (int64_t index = begin; index < end; ++index)
      products.Run(index, scratch + worker * products.scratch_bytes());
  });
}

}  // namespace requant::kernel
