#pragma once

// Scaled dot-product attention, a head at a time. For a query q and a key k,
//
//   logit = (q * query_scale) . (k * key_scale) * scale / divisor + bias
//
// or `fill` where the mask is false. The result is the values, weighted by the logits' softmax.

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace requant::kernel {

/// A row for each token of each head of each sample. The steps count elements, and may be 0.
template <class T>
struct HeadRows {
  T* At(int64_t sample, int64_t head, int64_t token) const {
    return data + sample * sample_step + head / group * head_step + token * token_step;
  }

  T* data = nullptr;
  int64_t sample_step = 0;
  int64_t head_step = 0;
  int64_t token_step = 0;
  int64_t element_step = 1;  ///< Queries, keys, values and results have no other.
  int64_t group = 1;         ///< So many neighbouring heads share their rows.
};

enum class AttentionProducts {
  kFloat,    ///< By MultiplyFloats.
  kRows,     ///< By RowProduct.
  kOrdered,  ///< In float, with sums in one order: see ordered_attention.cc.
};

struct Attention {
  AttentionProducts products = AttentionProducts::kOrdered;
  int64_t samples = 0;
  int64_t heads = 0;
  int64_t query_count = 0;
  int64_t key_count = 0;
  int64_t width = 0;
  int64_t value_width = 0;

  HeadRows<const float> queries;
  HeadRows<const float> keys;
  HeadRows<const float> values;
  HeadRows<float> out;
  /// These have a row for each query, if they have data.
  HeadRows<const float> bias;
  HeadRows<const bool> mask;

  /// Only for kOrdered: so many of the first keys and values lie in these two.
  int64_t past_count = 0;
  HeadRows<const float> past_keys;
  HeadRows<const float> past_values;

  float query_scale = 1;
  float key_scale = 1;
  float scale = 1;
  float divisor = 1;
  float fill = -INFINITY;
  /// A query whose shares are NaN, as when it sees no key, gives zeros.
  bool safe_softmax = false;
  /// The softmax sums as if hidden keys followed. With kOrdered it always does.
  bool padded_sum = false;
  /// The queries of heads that share their keys form one matrix. RowProduct's ranges depend on it.
  bool joins_groups = false;
};

/// For all threads together.
size_t AttentionScratchBytes(const Attention& work);
/// On all threads, whose count changes no bit.
void Attend(const Attention& work, std::byte* scratch);

}  // namespace requant::kernel
