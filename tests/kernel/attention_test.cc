#include "kernel/attention/attention.h"

#include <gtest/gtest.h>

#include <array>

#include "core/memory.h"
#include "core/threads.h"
#include "kernel/attention/row_attention.h"
#include "kernel/isa.h"
#include "kernel/reduction/softmax_block.h"
#include "support/guarded.h"
#include "support/tensors.h"

namespace requant::test {
namespace {

/// The order of the sums that ordered_attention.cc states, for one query and all keys.
void AttendPlainly(const kernel::Attention& work, int64_t sample, int64_t head, int64_t token,
                   float* out) {
  const float* query = work.queries.At(sample, head, token);
  std::vector<float> shares(RoundUp<int64_t>(work.key_count, 8), -INFINITY);
  for (int64_t key = 0; key < work.key_count; ++key) {
    const auto term = [&](int64_t i) {
      return query[i] * (work.query_scale * work.key_scale) * work.keys.At(sample, head, key)[i];
    };
    const int64_t whole = work.width / 8 * 8;
    std::array<float, 8> p{};
    for (int64_t i = 0; i < whole; ++i) p[i % 8] += term(i);
    float score = ((p[0] + p[1]) + (p[2] + p[3])) + ((p[4] + p[5]) + (p[6] + p[7]));
    for (int64_t i = whole; i < work.width; ++i) score += term(i);
    shares[key] = work.mask.At(sample, head, token)[key]
                      ? score * work.scale / work.divisor + work.bias.At(sample, head, token)[key]
                      : work.fill;
  }
  const kernel::Lines line{1, static_cast<int64_t>(shares.size()), 1};
  kernel::reference::Softmax({line, 1, 1.44269504F, shares.data(), shares.data()});
  for (int64_t col = 0; col < work.value_width; ++col) {
    out[col] = 0;
    for (int64_t key = 0; key < work.key_count && !std::isnan(shares[0]); ++key)
      out[col] += shares[key] * work.values.At(sample, head, key)[col];
  }
}

template <class T>
kernel::HeadRows<T> DenseHeadRows(const Tensor& tensor, int64_t group = 1) {
  const Shape steps = tensor.strides();
  return {static_cast<T*>(tensor.raw()), steps[0], steps[1], steps[2], 1, group};
}

TEST(OrderedAttention, HasTheBitsOfPlainLoopsOnAnyCpuAndThreads) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t group = random.Int(1, 3);
    kernel::Attention work;
    work.samples = random.Int(1, 2);
    work.heads = 2 * group;
    work.query_count = random.Pick({1, 2, 9});
    work.key_count = random.Pick({1, 7, 8, 33, 70});
    work.width = random.Pick({3, 8, 20, 64});
    work.value_width = random.Pick({5, 16, 107});
    work.query_scale = 0.7F;
    work.key_scale = 0.6F;
    work.scale = random.Pick({1.0F, 0.9F});
    work.divisor = random.Pick({1.0F, 3.0F});
    work.fill = random.Pick({-INFINITY, -4.0F});
    work.safe_softmax = true;
    const Tensor queries = random.Normal({work.samples, work.heads, work.query_count, work.width});
    const Tensor keys = random.Normal({work.samples, 2, work.key_count, work.width});
    const Tensor values = random.Normal({work.samples, 2, work.key_count, work.value_width});
    const Tensor bias = random.Normal({work.samples, work.heads, work.query_count, work.key_count});
    const Tensor mask(DType::kBool, bias.shape());
    for (int64_t first = 0; first < mask.size(); first += work.key_count) {
      const int64_t end = random.Int(0, work.key_count);
      for (int64_t key = 0; key < work.key_count; ++key)
        mask.data<bool>()[first + key] = key < end && random.Int(0, 4) > 0;
    }
    work.queries = DenseHeadRows<const float>(queries);
    work.keys = DenseHeadRows<const float>(keys, group);
    work.values = DenseHeadRows<const float>(values, group);
    work.bias = DenseHeadRows<const float>(bias);
    work.mask = DenseHeadRows<const bool>(mask);

    const Tensor expected(DType::kFloat32,
                          {work.samples, work.heads, work.query_count, work.value_width});
    for (int64_t row = 0; row < expected.size() / work.value_width; ++row) {
      AttendPlainly(work, row / work.query_count / work.heads, row / work.query_count % work.heads,
                    row % work.query_count, expected.data<float>() + row * work.value_width);
    }

    // A copy of the first keys and values stands for the past.
    const Tensor past_keys = keys.Clone();
    const Tensor past_values = values.Clone();
    work.past_count = random.Int(0, work.key_count - 1);
    work.past_keys = DenseHeadRows<const float>(past_keys, group);
    work.past_values = DenseHeadRows<const float>(past_values, group);
    work.keys.data += work.past_count * work.width;
    work.values.data += work.past_count * work.value_width;
    for (const kernel::Isa isa : kernel::SupportedIsas()) {
      const kernel::IsaOverride only(isa);
      const ThreadScope threads(static_cast<int>(random.Int(1, 3)));
      const Tensor actual(DType::kFloat32, expected.shape());
      work.out = DenseHeadRows<float>(actual);
      kernel::Attend(work, AllocateAligned(kernel::AttentionScratchBytes(work)).get());
      EXPECT_TRUE(SameBits(actual, expected)) << kernel::ToString(isa);
    }
  }
}

/// The scalar instruction set takes RowProduct and the softmax one after the other.
TEST(RowAttention, HasTheBitsOfItsSeparateStepsOnAnyCpu) {
  int joined = 0;
  int declined = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t group = random.Int(1, 2);
    kernel::Attention work;
    work.products = kernel::AttentionProducts::kRows;
    work.samples = 1;
    work.heads = 2;
    work.query_count = random.Pick({1, 7, 13});
    work.key_count = seed % 15 == 0 ? 531 : random.Pick({1, 7, 16, 33, 70});
    work.width = random.Pick({16, 48});
    work.value_width = random.Pick({16, 80});
    work.query_scale = random.Pick({1.0F, 0.7F});
    work.key_scale = random.Pick({1.0F, 0.6F, 30.0F});
    work.scale = random.Pick({1.0F, 0.9F});
    work.divisor = random.Pick({1.0F, 3.0F, 8.0F});
    work.fill = random.Pick({-INFINITY, -4.0F});
    work.safe_softmax = true;
    work.padded_sum = random.Pick({false, true});
    work.joins_groups = random.Pick({false, true});
    if (seed % 10 == 3 || seed % 10 == 4) {  // A block has more rows than a head or a line.
      work.query_count = 13;
      work.key_count = seed % 10 == 3 ? 5 : 13;
      work.value_width = 16;
      work.joins_groups = true;
    }
    const Tensor queries = Guarded(random.Normal({1, 2, work.query_count, work.width}));
    const Tensor keys = Guarded(random.Normal({1, 2 / group, work.key_count, work.width}));
    const Tensor values = Guarded(random.Normal({1, 2 / group, work.key_count, work.value_width}));
    const Tensor bias = Guarded(random.Normal({1, 2, work.query_count, work.key_count}));
    const Tensor mask = Guarded(Tensor(DType::kBool, bias.shape()));
    // No query sees key 3, whose large value must then not coarsen the others.
    for (int64_t i = 0; i < mask.size(); ++i) {
      const int64_t key = i % work.key_count;
      mask.data<bool>()[i] = key == 0 || (key != 3 && random.Int(0, 4) > 0);
    }
    if (work.key_count > 3) values.data<float>()[3 * work.value_width] = 1e6F;
    if (seed % 6 == 1) std::fill_n(mask.data<bool>(), work.key_count, false);
    for (int64_t i = 0; seed % 6 == 2 && i < queries.size(); i += work.width) {
      queries.data<float>()[i] = 0;
    }
    work.queries = DenseHeadRows<const float>(queries);
    work.keys = DenseHeadRows<const float>(keys, group);
    work.values = DenseHeadRows<const float>(values, group);
    if (random.Int(0, 2) > 0) work.bias = DenseHeadRows<const float>(bias);
    if (random.Int(0, 2) > 0) work.mask = DenseHeadRows<const bool>(mask);
    if (random.Int(0, 2) == 0) work.bias.token_step = work.mask.token_step = 0;
    if (random.Int(0, 5) == 0) work.bias.element_step = work.mask.element_step = 0;

    const auto scratch = AllocateAligned(kernel::AttentionScratchBytes(work));
    const auto attend = [&](kernel::Isa isa) {
      const kernel::IsaOverride only(isa);
      Tensor out = Guarded(Tensor(DType::kFloat32, {1, 2, work.query_count, work.value_width}));
      work.out = DenseHeadRows<float>(out);
      kernel::Attend(work, scratch.get());
      return out;
    };
    const Tensor expected = attend(kernel::Isa::kScalar);
    for (const kernel::Isa isa : kernel::SupportedIsas()) {
      EXPECT_TRUE(SameBits(attend(isa), expected)) << kernel::ToString(isa);
    }
    work.out = DenseHeadRows<float>(expected);
    ++(kernel::simd::TryAttendByRows(work, {0, 0, 1}, scratch.get()) ? joined : declined);
  }
  EXPECT_GE(joined, 40);
  EXPECT_GT(declined, 10);
}

}  // namespace
}  // namespace requant::test
