// The two quantized forms of a product between activations: of 8-bit codes with one range each, and
// of floats that it rounds by itself, row by row.

#include <numeric>

#include "kernel/conv/integer_conv.h"
#include "kernel/matmul/row_product.h"
#include "operator/matrix/products.h"
#include "operator/quantization/ranges.h"

namespace requant {
namespace {

bool ProductRange(const OpCall& call) {
  const Quantized a = Quantized::In(call, 0, 2);
  const Quantized b = Quantized::In(call, 1, 4);
  if (!a.range_is_known() || !b.range_is_known()) return false;
  Quantized::Out(call).SetRange(
      SymmetricRange(double{StepOf(a.encoding())} * StepOf(b.encoding()), DType::kInt32));
  return true;
}

/// Copies the matrix at `offset` so that each of its `rows` rows has the k terms side by side.
void CopyRows(const Tensor& batch, int64_t offset, int64_t rows, int64_t k, bool k_comes_first,
              void* to) {
  CopyStrided(
      {rows, k}, 1,
      {static_cast<std::byte*>(batch.raw()) + offset, k_comes_first ? Shape{1, rows} : Shape{k, 1}},
      {to, {k, 1}});
}

/// The right side becomes int8 weights w = b - offset, and so each sum of (a - z_a) * w lacks
/// (offset - z_b) times the sum of a - z_a. One more row of weights, all ones, yields that sum.
void MultiplyCodes(const OpCall& call, const Products& p, int64_t index) {
  const Quantized a = Quantized::In(call, 0, 2);
  const Quantized b = Quantized::In(call, 1, 4);
  const int32_t offset = b.data.dtype() == DType::kUint8 ? 128 : 0;
  const int64_t cols = p.n + 1;
  kernel::Filter filter{1, cols, 1, p.k, std::vector<int8_t>(cols * p.k, 1)};
  CopyRows(b.data, p.OffsetOfB(index), p.n, p.k, !p.transpose_b, filter.weights.data());
  std::for_each_n(filter.weights.begin(), p.n * p.k,
                  [&](int8_t& code) { code = static_cast<int8_t>(code ^ offset); });
  const auto conv = kernel::PackConv(std::move(filter), {}, kernel::ActiveIsa());

  std::vector<uint8_t> rows(p.m * p.k);
  CopyRows(a.data, p.OffsetOfA(index), p.m, p.k, p.transpose_a, rows.data());
  kernel::Window window;
  window.x.in = window.x.out = p.m;
  const std::vector<int32_t> no_bias(cols);
  std::vector<int32_t> sums(p.m * cols);
  kernel::Epilogue epilogue;
  epilogue.bias = no_bias.data();
  epilogue.out = {sums.data(), DType::kInt32, cols, {}};
  conv->Run(window, {rows.data(), a.data.dtype(), a.zero_point()}, epilogue,
            AllocateAligned(conv->ScratchBytes(window)).get());

  const int32_t lacking = offset - b.zero_point();
  int32_t* out = call.out[0].data<int32_t>() + index * p.m * p.n;
  for (int64_t row = 0; row < p.m; ++row) {
    const int32_t* line = &sums[row * cols];
    std::transform(line, line + p.n, out + row * p.n,
                   [&](int32_t sum) { return sum + lacking * line[p.n]; });
  }
}

void MultiplyAllCodes(const OpCall& call) {
  ProductRange(call);
  const Products p = Products::Of(call);
  if (p.k == 0 || p.result.size() == 0) return Fill(call.out[0], 0);
  ParallelFor(p.count(), GrainFor(p.m * p.n), [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) MultiplyCodes(call, p, index);
  });
}

Shapes QuantizedShape(const Node& node, InputShapes& in) {
  ExpectOneRange(in, 2);
  ExpectOneRange(in, 4);
  const Products p = Products::Of(node, in.symbolic(0), in.symbolic(1));
  if (p.k > INT32_MAX / (UINT8_MAX * UINT8_MAX)) {
    Fail("a sum of {} products could overflow int32. Exclude this node", p.k);
  }
  return WithRange(p.result);
}

DTypes QuantizedTypes(const Node& node, const DTypes& in) {
  RequireQuantized(node, in, 0, 2, kByteTypes);
  RequireQuantized(node, in, 1, 4, kByteTypes);
  return WithRange(DType::kInt32);
}

void MultiplyByRows(const OpCall& call) {
  const Products p = Products::Of(call);
  const kernel::RowProduct product(p.m, p.n, p.k);
  ParallelFor(p.count(), GrainFor(p.m * p.n), [&](int64_t begin, int64_t end, int worker) {
    for (int64_t i = begin; i < end; ++i) {
      product.Run({call.in[0].data<float>() + p.OffsetOfA(i), p.transpose_a},
                  {call.in[1].data<float>() + p.OffsetOfB(i), p.transpose_b},
                  call.out[0].data<float>() + i * p.m * p.n,
                  call.scratch + worker * product.scratch_bytes());
    }
  });
}

size_t RowScratchBytes(const OpCall& call) {
  const Products p = Products::Of(call);
  return WorkerCount() * kernel::RowProduct(p.m, p.n, p.k).scratch_bytes();
}

}  // namespace

std::function<void(Op&)> WithQuantizedProducts(const std::string& stem) {
  return [=](Op& base) {
    const Op& of_codes = Op::Register("_requant_quantized_" + stem)
                             .describe(stem + " of 8-bit codes, into exact int32 sums.")
                             .family(MultipliesLike(base))
                             .inputs({"lhs", "rhs", "lhs_min", "lhs_max", "rhs_min", "rhs_max"})
                             .family(OneQuantizedOutput)
                             .set_attr<FInferShape>(QuantizedShape)
                             .set_attr<FInferType>(QuantizedTypes)
                             .set_attr<FQuantized>(QuantizedFrom::kCodes)
                             .set_attr<FInferRange>(ProductRange)
                             .set_attr<FCompute>(MultiplyAllCodes)
                             .set_attr<FNeedRequantize>(true);
    const Op& by_rows =
        Op::Register("_requant_row_" + stem)
            .describe(stem +
                      " in integers: each row of lhs and column of rhs is rounded to 12 bits.")
            .family(MultipliesLike(base))
            .set_attr<FQuantized>(QuantizedFrom::kFloats)
            .set_attr<FResourceRequest>(RowScratchBytes)
            .set_attr<FCompute>(MultiplyByRows)
            .set_attr<FQuantizedInput>(
                [](const Node&, int) { return QuantizedInput{/*stays_float=*/true}; });
    base.family(QuantizedAs(of_codes.name)).family(QuantizedByRowsAs(by_rows.name));
  };
}

}  // namespace requant
