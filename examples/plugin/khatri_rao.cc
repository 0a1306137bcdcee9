// A plugin: MXNet's khatri_rao, with a quantized form that is built like quantized_elemwise_mul.
// docs/guides/porting.md walks through it.

#include <requant/plugin.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iterator>

namespace requant {
namespace {

/// Each row of `left` times each row of `right`, element by element.
template <class T>
std::vector<T> RowProducts(const std::vector<T>& left, const std::vector<T>& right,
                           int64_t columns) {
  std::vector<T> products;
  for (auto a = left.begin(); a != left.end(); a += columns) {
    for (auto b = right.begin(); b != right.end(); b += columns) {
      std::transform(a, a + columns, b, std::back_inserter(products), std::multiplies<T>());
    }
  }
  return products;
}

Shape ProductShape(const Shape& left, const Shape& right) {
  if (left.rank() != 2 || right.rank() != 2 || left[1] != right[1]) {
    Fail("lhs is {} and rhs {}, but they must be matrices with equally many columns", left, right);
  }
  return {left[0] * right[0], left[1]};
}

/// Converts to the output's type, and saturates.
template <class T>
void Store(const std::vector<T>& values, const Tensor& out) {
  std::memcpy(out.raw(), Tensor(out.shape(), values).As(out.dtype()).raw(), out.bytes());
}

// ---- The float operator ----

struct KhatriRaoParam : dmlc::Parameter<KhatriRaoParam> {
  int num_args;

  DMLC_DECLARE_PARAMETER(KhatriRaoParam) {
    DMLC_DECLARE_FIELD(num_args).set_default(2).set_range(2, 2).describe("The number of inputs.");
  }
};
REQUANT_REGISTER_PARAMETER(KhatriRaoParam);

Shapes FloatShape(const Node& /*node*/, InputShapes& in) { return {ProductShape(in[0], in[1])}; }

DTypes FloatType(const Node& /*node*/, const DTypes& in) {
  if (in != DTypes(2, DType::kFloat32)) Fail("it takes float32, not {} and {}", in[0], in[1]);
  return {DType::kFloat32};
}

void FloatForward(const OpCall& call) {
  const int64_t columns = call.in[0].shape()[1];
  Store(RowProducts(call.in[0].ToVector<float>(), call.in[1].ToVector<float>(), columns),
        call.out[0]);
}

REQUANT_REGISTER_OP(khatri_rao)
    .describe("Multiplies each row of one matrix with each row of another, element by element.")
    .inputs({"lhs", "rhs"})
    .params<KhatriRaoParam>()
    .set_attr<FInferShape>(FloatShape)
    .set_attr<FInferType>(FloatType)
    .set_attr<FCompute>(FloatForward)
    .set_attr<FQuantizable>(QuantizeType::kSupport)
    .set_attr<FQuantizedOp>([](const Node& node) {
      return Node::Call("quantized_khatri_rao", node.name, {});
    });

// ---- The quantized operator ----

enum InputIndex { kLhs, kRhs, kLhsMin, kLhsMax, kRhsMin, kRhsMax };
enum OutputIndex { kOut, kOutMin, kOutMax };

struct RoundingParam : dmlc::Parameter<RoundingParam> {
  int out_type;
  std::optional<float> min_calib_range;
  std::optional<float> max_calib_range;

  DMLC_DECLARE_PARAMETER(RoundingParam) {
    DMLC_DECLARE_FIELD(out_type)
        .add_enum("int8", static_cast<int>(DType::kInt8))
        .add_enum("uint8", static_cast<int>(DType::kUint8))
        .set_default(static_cast<int>(DType::kInt8))
        .describe("The type of the result, if it has a calibrated range.");
    DMLC_DECLARE_FIELD(min_calib_range).set_default({}).describe("The result's minimum.");
    DMLC_DECLARE_FIELD(max_calib_range).set_default({}).describe("The result's maximum.");
  }
};
REQUANT_REGISTER_PARAMETER(RoundingParam);

Shapes QuantizedShape(const Node& /*node*/, InputShapes& in) {
  for (const int end : {kLhsMin, kLhsMax, kRhsMin, kRhsMax}) in.Expect(end, {1});
  return {ProductShape(in[kLhs], in[kRhs]), {1}, {1}};
}

DTypes QuantizedType(const Node& node, const DTypes& in) {
  for (const DType codes : {in[kLhs], in[kRhs]}) {
    if (codes != DType::kInt8 && codes != DType::kUint8) Fail("it takes 8 bits, not {}", codes);
  }
  const auto& param = node.param<RoundingParam>();
  const bool is_calibrated = param.min_calib_range && param.max_calib_range;
  const DType result = is_calibrated ? static_cast<DType>(param.out_type) : DType::kInt32;
  return {result, DType::kFloat32, DType::kFloat32};
}

std::vector<int32_t> WithoutZeroPoint(const QTensor& tensor) {
  std::vector<int32_t> steps = tensor.codes().ToVector<int32_t>();
  for (int32_t& step : steps) step -= tensor.zero_point();
  return steps;
}

void QuantizedForward(const OpCall& call) {
  const QTensor lhs = WithRange(call.in[kLhs], call.in[kLhsMin], call.in[kLhsMax]);
  const QTensor rhs = WithRange(call.in[kRhs], call.in[kRhsMin], call.in[kRhsMax]);
  std::vector<int32_t> products =
      RowProducts(WithoutZeroPoint(lhs), WithoutZeroPoint(rhs), lhs.codes().shape()[1]);
  const double step = double{lhs.scale()} * rhs.scale();

  const auto& param = call.node.param<RoundingParam>();
  float& min = *call.out[kOutMin].data<float>();
  float& max = *call.out[kOutMax].data<float>();
  if (param.min_calib_range && param.max_calib_range) {
    min = *param.min_calib_range;
    max = *param.max_calib_range;
    const QTensor out = WithRange(call.out[kOut], call.out[kOutMin], call.out[kOutMax]);
    const double lowest = out.codes().dtype() == DType::kInt8 ? -127 : 0;
    for (int32_t& product : products) {
      const double code = std::nearbyint(product * step / out.scale()) + out.zero_point();
      product = static_cast<int32_t>(std::clamp(code, lowest, 255.0));
    }
  } else {
    max = static_cast<float>(step * INT32_MAX);
    min = -max;
  }
  Store(products, call.out[kOut]);
}

REQUANT_REGISTER_OP(quantized_khatri_rao)
    .describe(
        "khatri_rao of 8-bit codes. The result is 8-bit in a calibrated range, or else int32.")
    .inputs({"lhs", "rhs", "lhs_min", "lhs_max", "rhs_min", "rhs_max"})
    .outputs({"output", "min_output", "max_output"})
    .params<RoundingParam>()
    .set_attr<FInferShape>(QuantizedShape)
    .set_attr<FInferType>(QuantizedType)
    .set_attr<FCompute>(QuantizedForward)
    .set_attr<FQuantized>(QuantizedFrom::kCodes)
    .set_attr<FNeedRequantize>(true)
    .set_attr<FRangeSource>([](const Node&) { return RangeSource::kCalibration; });

}  // namespace
}  // namespace requant
