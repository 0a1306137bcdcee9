// Matrix products between two activations, float and quantized.

#include <numeric>

#include "kernel/integer_conv.h"
#include "kernel/onednn/float_conv.h"
#include "operator/quantization/ranges.h"

namespace requant {
namespace {

struct DotParam : dmlc::Parameter<DotParam> {
  bool transpose_a;
  bool transpose_b;

  DMLC_DECLARE_PARAMETER(DotParam) {
    DMLC_DECLARE_FIELD(transpose_a)
        .set_default(false)
        .describe("Transposes each matrix of lhs first.");
    DMLC_DECLARE_FIELD(transpose_b).set_default(false).describe("Likewise for rhs.");
  }
};
REQUANT_REGISTER_PARAMETER(DotParam);

/// `count` products of an m by k matrix with a k by n one.
struct Products {
  Products(const Node& node, const Shape& a, const Shape& b) : param(node.param<DotParam>()) {
    const int last = a.rank() - 1;
    if (a.rank() < 3 || b.rank() != a.rank() || !std::equal(a.begin(), a.end() - 2, b.begin()) ||
        a[param.transpose_a ? last - 1 : last] != b[param.transpose_b ? last : last - 1]) {
      Fail("lhs {} and rhs {} are not equally many matrices that can be multiplied", a, b);
    }
    count = a.size(0, last - 1);
    m = a[param.transpose_a ? last : last - 1];
    k = a[param.transpose_a ? last - 1 : last];
    n = b[param.transpose_b ? last - 1 : last];
    shape = a;
    shape[last - 1] = m;
    shape[last] = n;
  }
  explicit Products(const OpCall& call)
      : Products(call.node, call.in[0].shape(), call.in[1].shape()) {}

  DotParam param;
  int64_t count, m, n, k;
  Shape shape;
};

void BatchDot(const OpCall& call) {
  const Products p(call);
  for (int64_t i = 0; i < p.count; ++i) {
    kernel::MultiplyFloats(p.m, p.n, p.k,
                           {call.in[0].data<float>() + i * p.m * p.k, p.param.transpose_a},
                           {call.in[1].data<float>() + i * p.k * p.n, p.param.transpose_b},
                           call.out[0].data<float>() + i * p.m * p.n);
  }
}

bool ProductRange(const OpCall& call) {
  const Quantized a = Quantized::In(call, 0, 2);
  const Quantized b = Quantized::In(call, 1, 4);
  if (!a.range_is_known() || !b.range_is_known()) return false;
  Quantized::Out(call).SetRange(
      SymmetricRange(double{StepOf(a.encoding())} * StepOf(b.encoding()), DType::kInt32));
  return true;
}

/// Copies matrix `index` of a batch so that each of its `rows` rows has the k terms side by side.
void CopyRows(const Tensor& batch, int64_t index, int64_t rows, int64_t k, bool k_comes_first,
              void* to) {
  CopyStrided({rows, k}, 1,
              {static_cast<std::byte*>(batch.raw()) + index * rows * k,
               k_comes_first ? Shape{1, rows} : Shape{k, 1}},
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
  CopyRows(b.data, index, p.n, p.k, !p.param.transpose_b, filter.weights.data());
  std::for_each_n(filter.weights.begin(), p.n * p.k,
                  [&](int8_t& code) { code = static_cast<int8_t>(code ^ offset); });
  const auto conv = kernel::PackConv(std::move(filter), {}, kernel::ActiveIsa());

  std::vector<uint8_t> rows(p.m * p.k);
  CopyRows(a.data, index, p.m, p.k, p.param.transpose_a, rows.data());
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

void QuantizedBatchDot(const OpCall& call) {
  ProductRange(call);
  const Products p(call);
  if (p.k == 0 || p.shape.size() == 0) return Fill(call.out[0], 0);
  ParallelFor(p.count, GrainFor(p.m * p.n), [&](int64_t begin, int64_t end, int) {
    for (int64_t index = begin; index < end; ++index) MultiplyCodes(call, p, index);
  });
}

Shapes QuantizedShape(const Node& node, InputShapes& in) {
  ExpectOneRange(in, 2);
  ExpectOneRange(in, 4);
  const Products p(node, in[0], in[1]);
  if (p.k > INT32_MAX / (UINT8_MAX * UINT8_MAX)) {
    Fail("a sum of {} products could overflow int32. Exclude this node", p.k);
  }
  return WithRange(p.shape);
}

}  // namespace

REQUANT_REGISTER_OP(batch_dot)
    .describe("Multiplies the matrices in the last two axes of lhs and rhs, one by one.")
    .inputs({"lhs", "rhs"})
    .params<DotParam>()
    .ignore_attrs({"forward_stype"})
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      return Shapes{Products(node, in[0], in[1]).shape};
    })
    .set_attr<FInferType>(FloatTypes)
    .set_attr<FCompute>(BatchDot)
    .set_attr<FDependsOnCpu>(Always)
    .family(QuantizedAs("_requant_quantized_batch_dot"));

REQUANT_REGISTER_OP(_requant_quantized_batch_dot)
    .describe("batch_dot of 8-bit codes, into exact int32 sums.")
    .inputs({"lhs", "rhs", "lhs_min", "lhs_max", "rhs_min", "rhs_max"})
    .params_of(Op::Register("batch_dot"))
    .family(OneQuantizedOutput)
    .set_attr<FInferShape>(QuantizedShape)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      RequireQuantized(node, in, 0, 2, kByteTypes);
      RequireQuantized(node, in, 1, 4, kByteTypes);
      return WithRange(DType::kInt32);
    })
    .set_attr<FInferRange>(ProductRange)
    .set_attr<FCompute>(QuantizedBatchDot)
    .set_attr<FNeedRequantize>(true);

}  // namespace requant
