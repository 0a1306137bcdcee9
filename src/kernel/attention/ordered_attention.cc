// Attention in float that reads keys and values where they lie. Each query's result follows from
// the keys that it sees alone, to the bit, on every CPU:
//
// - The query is multiplied by query_scale * key_scale.
// - In a score, term i goes to partial sum i % 8. Neighbouring sums are added in pairs, and those
//   again, and then the last width % 8 terms one by one.
// - The weighted values are added in the order of the keys.

#include <array>
#include <numeric>

#include "core/memory.h"
#include "kernel/attention/shares.h"
#include "kernel/vectorized.h"
#include "requant/plugin/parallel.h"

namespace requant::kernel::attention {
namespace {

constexpr int64_t kLanes = 8;
/// The values of so many keys stay in the first-level cache for all queries of a block.
constexpr int64_t kValueBlock = 32;
/// Beside any key that is seen, one with a logit below this has a share of exactly 0.
constexpr float kHiddenBelow = -1e38F;

// Clang would ignore the alignment in a `using`.
typedef float Floats __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));

const Floats& VectorAt(const float* first) { return *reinterpret_cast<const Floats*>(first); }
Floats& VectorAt(float* first) { return *reinterpret_cast<Floats*>(first); }

void AddPairs(Floats& a, const Floats& b) {
  a = Floats{a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]} +
      Floats{a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]};
}

using KeyBlock = std::array<const float*, kLanes>;

void WriteScores(const float* query, const KeyBlock& keys, int64_t width, float* scores) {
  Floats sums[kLanes] = {};
  int64_t term = 0;
  for (; term + kLanes <= width; term += kLanes) {
    const Floats part = VectorAt(query + term);
#pragma GCC unroll 8
    for (int64_t key = 0; key < kLanes; ++key) sums[key] += part * VectorAt(keys[key] + term);
  }
  Floats& a = sums[0];
  Floats& b = sums[4];
  AddPairs(a, sums[1]);
  AddPairs(sums[2], sums[3]);
  AddPairs(a, sums[2]);
  AddPairs(b, sums[5]);
  AddPairs(sums[6], sums[7]);
  AddPairs(b, sums[6]);
  VectorAt(scores) = Floats{a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]} +
                     Floats{a[4], a[5], a[6], a[7], b[4], b[5], b[6], b[7]};
  for (; term < width; ++term) {
    for (int64_t key = 0; key < kLanes; ++key) scores[key] += query[term] * keys[key][term];
  }
}

template <int64_t kVectors>
void AddWeightedColumns(const float* shares, const float* values, int64_t step, int64_t count,
                        float* out) {
  Floats sums[kVectors];
#pragma GCC unroll 8
  for (int64_t i = 0; i < kVectors; ++i) sums[i] = VectorAt(out + i * kLanes);
  for (int64_t key = 0; key < count; ++key) {
    const float share = shares[key];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kVectors; ++i)
      sums[i] += VectorAt(values + key * step + i * kLanes) * share;
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < kVectors; ++i) VectorAt(out + i * kLanes) = sums[i];
}

void AddWeighted(const float* shares, const float* values, int64_t step, int64_t count,
                 int64_t width, float* out) {
  int64_t col = 0;
  for (; col + 8 * kLanes <= width; col += 8 * kLanes)
    AddWeightedColumns<8>(shares, values + col, step, count, out + col);
  for (; col + 4 * kLanes <= width; col += 4 * kLanes)
    AddWeightedColumns<4>(shares, values + col, step, count, out + col);
  for (; col + kLanes <= width; col += kLanes)
    AddWeightedColumns<1>(shares, values + col, step, count, out + col);
  for (; col < width; ++col) {
    for (int64_t key = 0; key < count; ++key) out[col] += values[key * step + col] * shares[key];
  }
}

/// One head's keys or values: the past ones, and then the new ones.
class Sequence {
 public:
  Sequence(const HeadRows<const float>& past, const HeadRows<const float>& rest, int64_t past_count,
           const Query& query)
      : past_(past.At(query.sample, query.head, 0)),
        rest_(rest.At(query.sample, query.head, 0)),
        past_step_(past.token_step),
        rest_step_(rest.token_step),
        past_count_(past_count) {}

  const float* At(int64_t key) const {
    return key < past_count_ ? past_ + key * past_step_ : rest_ + (key - past_count_) * rest_step_;
  }
  int64_t StepAt(int64_t key) const { return key < past_count_ ? past_step_ : rest_step_; }

 private:
  const float* past_;
  const float* rest_;
  int64_t past_step_;
  int64_t rest_step_;
  int64_t past_count_;
};

/// The count up to the last key that the query sees. One that sees none takes all.
int64_t KeysInSight(const Attention& work, const Query& query) {
  const float* bias = work.bias.At(query.sample, query.head, query.token);
  const bool* mask = work.mask.At(query.sample, query.head, query.token);
  for (int64_t key = work.key_count - 1; key >= 0; --key) {
    const bool is_hidden =
        mask != nullptr && !mask[key * work.mask.element_step]
            ? work.fill < kHiddenBelow
            : bias != nullptr && bias[key * work.bias.element_step] < kHiddenBelow;
    if (!is_hidden) return key + 1;
  }
  return work.key_count;
}

/// Some queries that share their keys and values. They go by tokens, and within those by heads.
class QueryBlock {
 public:
  QueryBlock(const Attention& work, int64_t group, int64_t first, int64_t count)
      : work_(work), count_(count) {
    const bool heads_see_alike = work.bias.head_step == 0 && work.mask.head_step == 0;
    const int64_t first_head = first / (group * work.query_count) * group;
    Query query{first_head / work.heads, first_head % work.heads + first % group,
                first / group % work.query_count};
    const int64_t end_head = first_head % work.heads + group;
    for (int64_t row = 0; row < count; ++row) {
      queries_[row] = query;
      const bool is_known = heads_see_alike && row > 0 && queries_[row - 1].token == query.token;
      ends_[row] = is_known ? ends_[row - 1] : KeysInSight(work, query);
      end_ = std::max(end_, ends_[row]);
      if (++query.head == end_head) query = {query.sample, end_head - group, query.token + 1};
    }
    line_ = RoundUp(end_, kLanes);
  }

  void WriteAllLogits(float* scaled, float* logits) const {
    const int64_t width = work_.width;
    const float factor = work_.query_scale * work_.key_scale;
    for (int64_t row = 0; row < count_; ++row) {
      const float* query = RowOf(work_.queries, row);
      for (int64_t term = 0; term < width; ++term)
        scaled[row * width + term] = query[term] * factor;
    }
    const Sequence keys(work_.past_keys, work_.keys, work_.past_count, queries_[0]);
    for (int64_t first = 0; first < end_; first += kLanes) {
      KeyBlock block;
      for (int64_t key = 0; key < kLanes; ++key)
        block[key] = keys.At(std::min(first + key, end_ - 1));
      Prefetch(keys, first + 2 * kLanes, kLanes, width);
      for (int64_t row = 0; row < count_; ++row) {
        if (first < ends_[row])
          WriteScores(scaled + row * width, block, width, logits + row * line_ + first);
      }
    }
    for (int64_t row = 0; row < count_; ++row) {
      float* line = logits + row * line_;
      WriteLogits(work_, queries_[row], line, ends_[row], line);
      std::fill(line + ends_[row], line + line_, -INFINITY);
    }
  }

  void Normalize(float* logits) const {
    if (line_ > 0) WriteShares(work_, logits, count_, line_);
  }

  void WriteResults(const float* shares) const {
    const int64_t width = work_.value_width;
    std::array<float*, kBlockRows> results{};
    for (int64_t row = 0; row < count_; ++row) {
      results[row] = RowOf(work_.out, row);
      std::fill_n(results[row], width, 0.0F);
    }
    const Sequence values(work_.past_values, work_.values, work_.past_count, queries_[0]);
    for (int64_t first = 0, last = 0; first < end_; first = last) {
      last = std::min(first + kValueBlock, first < work_.past_count ? work_.past_count : end_);
      const int64_t ahead = CeilDiv(kValueBlock, count_);
      for (int64_t row = 0; row < count_; ++row) {
        Prefetch(values, last + row * ahead, ahead, width);
        AddWeighted(shares + row * line_ + first, values.At(first), values.StepAt(first),
                    std::min(last, ends_[row]) - first, width, results[row]);
      }
    }
  }

 private:
  template <class T>
  T* RowOf(const HeadRows<T>& rows, int64_t row) const {
    return rows.At(queries_[row].sample, queries_[row].head, queries_[row].token);
  }

  /// A token's few queries wait for memory, which should not idle while they compute.
  void Prefetch(const Sequence& rows, int64_t first, int64_t count, int64_t width) const {
    constexpr int64_t kFloatsInLine = kAlignment / sizeof(float);
    if (work_.query_count > 1) return;
    for (int64_t key = first; key < std::min(first + count, end_); ++key) {
      const float* row = rows.At(key);
      for (int64_t col = 0; col < width; col += kFloatsInLine) __builtin_prefetch(row + col);
    }
  }

  const Attention& work_;
  int64_t count_;
  std::array<Query, kBlockRows> queries_{};
  std::array<int64_t, kBlockRows> ends_{};
  int64_t end_ = 0;
  int64_t line_ = 0;
};

size_t QueryBytes(const Attention& work) {
  return Aligned(kBlockRows * work.width * sizeof(float));
}

}  // namespace

size_t OrderedScratchBytes(const Attention& work) {
  return QueryBytes(work) + Aligned(kBlockRows * RoundUp(work.key_count, kLanes) * sizeof(float));
}

void AttendInOrder(const Attention& work, std::byte* scratch) {
  const int64_t group = std::gcd(work.keys.group, work.values.group);
  const int64_t rows_of_group = group * work.query_count;
  const int64_t grain = GrainFor(work.key_count * (work.width + work.value_width) / 4);
  ParallelFor(
      work.samples * work.heads * work.query_count, grain,
      [&](int64_t begin, int64_t end, int worker) {
        std::byte* room = scratch + worker * OrderedScratchBytes(work);
        auto* scaled = reinterpret_cast<float*>(room);
        auto* logits = reinterpret_cast<float*>(room + QueryBytes(work));
        for (int64_t first = begin, count = 0; first < end; first += count) {
          count = std::min({kBlockRows, end - first, rows_of_group - first % rows_of_group});
          const QueryBlock block(work, group, first, count);
          Vectorized([&] { block.WriteAllLogits(scaled, logits); });
          block.Normalize(logits);
          Vectorized([&] { block.WriteResults(logits); });
        }
      });
}

}  // namespace requant::kernel::attention
