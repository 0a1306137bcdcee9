#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>

#include "core/encoding.h"
#include "requant/plugin/format.h"
#include "requant/plugin/graph.h"
#include "requant/requant.h"
#include "support/errors.h"

namespace requant {
namespace {

using test::ErrorOf;
using test::Mentions;
using Ints = std::vector<int32_t>;

struct Result {
  Ints codes;
  Range range;
};

Tensor Row(DType dtype, const Ints& codes) {
  return Tensor({static_cast<int64_t>(codes.size())}, codes).As(dtype);
}

Result RunOne(const std::string& op, const Attrs& attrs, const Tensor& codes, Range range) {
  GraphBuilder builder;
  const auto end = [&](const char* name, float value) {
    return builder.Parameter(name, Tensor({1}, std::vector{value}));
  };
  const Edge data = builder.Add(Node::Input("data", codes.dtype(), codes.shape()));
  const int node =
      builder.Call(op, "node", {data, end("min", range.min), end("max", range.max)}, attrs).node;
  const Model model(std::move(builder).Finish({{"", {node, 0}}, {"", {node, 1}}, {"", {node, 2}}}));
  const std::vector<NamedTensor> out = Session(model).Run({{"data", codes}});
  return {out[0].tensor.ToVector<int32_t>(),
          {*out[1].tensor.data<float>(), *out[2].tensor.data<float>()}};
}

Result AddScalar(const Tensor& codes, Range range, double scalar) {
  return RunOne("_requant_quantized_add_scalar", {{"scalar", Format("{}", scalar)}}, codes, range);
}

void ExpectResult(const Result& result, const Ints& codes, Range range) {
  EXPECT_EQ(result.codes, codes);
  EXPECT_FLOAT_EQ(result.range.min, range.min);
  EXPECT_FLOAT_EQ(result.range.max, range.max);
}

TEST(QuantizedAddScalar, Int8HoldsAScalarOutsideItsRange) {
  const Tensor codes = Row(DType::kInt8, {-127, 0, 127});
  ExpectResult(AddScalar(codes, {-1, 1}, 2), {42, 85, 127}, {-3, 3});
  ExpectResult(AddScalar(codes, {-1, 1}, -2), {-127, -85, -42}, {-3, 3});
  ExpectResult(AddScalar(codes, {-1, 1}, 0), {-127, 0, 127}, {-1, 1});
}

TEST(QuantizedAddScalar, Uint8EqualsTheEagerFunction) {
  const Tensor codes = Row(DType::kUint8, {0, 1, 77, 128, 254, 255});
  for (const Range range : {Range{0, 6}, Range{-1.3F, 2.9F}, Range{-1e-3F, 0}}) {
    const Encoding in = EncodingOf(range, DType::kUint8);
    for (const double scalar : {0.0, 1e-4, 0.7, -0.7, 3.0, -11.0, 1e9, -1e30, -1.0 * FLT_MAX}) {
      SCOPED_TRACE(Format("[{}, {}] + {}", range.min, range.max, scalar));
      const QTensor eager = ops::add_scalar(QTensor(codes, in.scale, in.zero_point), scalar);
      const Result result = AddScalar(codes, range, scalar);
      const Encoding out = EncodingOf(result.range, DType::kUint8);
      EXPECT_EQ(result.codes, eager.codes().ToVector<int32_t>());
      EXPECT_EQ(out.zero_point, eager.zero_point());
      EXPECT_EQ(std::nextafter(eager.scale(), out.scale), out.scale);  // Within one ulp.
    }
  }
}

TEST(QuantizedAddScalar, AnEmptyRangeGivesTheScalar) {
  ExpectResult(AddScalar(Row(DType::kUint8, {0, 9}), {0, 0}, 2), {255, 255}, {0, 2});
  ExpectResult(AddScalar(Row(DType::kUint8, {0, 9}), {0, 1e-40F}, -2), {0, 0}, {-2, 0});
  ExpectResult(AddScalar(Row(DType::kInt8, {0, 9}), {0, 0}, -2), {-127, -127}, {-2, 2});
  ExpectResult(AddScalar(Row(DType::kInt8, {0, 9}), {0, 0}, 0), {0, 0}, {0, 0});
}

TEST(QuantizedAddScalar, RefusesASumBeyondFloat32) {
  for (const DType dtype : {DType::kInt8, DType::kUint8}) {
    const auto add = [&] { AddScalar(Row(dtype, {1}), {0, 1}, 1e39); };
    EXPECT_THAT(ErrorOf(add), Mentions("'node'", "beyond float32"));
  }
}

Result Softmax(const Ints& codes, const Attrs& attrs = {}) {
  return RunOne("_requant_quantized_softmax", attrs, Row(DType::kInt8, codes), {-12.7F, 12.7F});
}

TEST(QuantizedSoftmax, CertaintyDoesNotWrapToZero) {
  ExpectResult(Softmax({127, -128, -128, -128}), {255, 0, 0, 0}, {0, 1});
  ExpectResult(Softmax({127, -128}, {{"out_type", "int8"}}), {127, 0}, {-1, 1});
}

TEST(QuantizedSoftmax, ManyEqualInputsRoundToZero) {
  ExpectResult(Softmax(Ints(1000, 3)), Ints(1000, 0), {0, 1});
}

// The shares of [0, 1, 2] are 0.09003, 0.24473 and 0.66524.
TEST(QuantizedSoftmax, TakesACalibratedRangeAndATemperature) {
  ExpectResult(Softmax({0, 10, 20}), {23, 62, 170}, {0, 1});
  ExpectResult(Softmax({0, 20, 40}, {{"temperature", "2"}}), {23, 62, 170}, {0, 1});
  ExpectResult(Softmax({0, 10, 20}, {{"min_calib_range", "0"}, {"max_calib_range", "0.5"}}),
               {46, 125, 255}, {0, 0.5});
  EXPECT_THAT(ErrorOf([] { Softmax({0}, {{"temperature", "0"}}); }), Mentions("positive"));
}

TEST(QuantizePass, QuantizesScalarSumsAndSoftmax) {
  const Feed feed{{"data", Tensor({2, 3}, std::vector<float>{-1, 0, 1, 0.5, 2, -2})}};
  for (const auto& [op, attrs, quantized_op] :
       std::vector<std::tuple<const char*, Attrs, std::string>>{
           {"_plus_scalar", {{"scalar", "1.5"}}, "_requant_quantized_add_scalar"},
           {"_minus_scalar", {{"scalar", "3"}}, "_requant_quantized_add_scalar"},
           {"softmax", {{"axis", "0"}}, "_requant_quantized_softmax"}}) {
    GraphBuilder builder;
    const Edge data = builder.Add(Node::Input("data", DType::kFloat32, Shape{2, 3}));
    const Edge result = builder.Call(op, "node", {data}, attrs);
    const Model model(std::move(builder).Finish({{"result", result}}));
    QuantizeOptions options;
    options.method = CalibrationMethod::kNone;
    options.mode = QuantizeMode::kFull;
    const Model int8 = Quantize(model, nullptr, options).model;

    const std::vector<Node>& nodes = int8.graph().nodes;
    const auto is_quantized_op = [name = quantized_op](const Node& node) {
      return node.Is(name.c_str());
    };
    EXPECT_EQ(std::count_if(nodes.begin(), nodes.end(), is_quantized_op), 1) << op;
    EXPECT_THAT(Session(int8).Run(feed)[0].tensor.ToVector<float>(),
                testing::Pointwise(testing::FloatNear(0.03F),
                                   Session(model).Run(feed)[0].tensor.ToVector<float>()));
  }
}

}  // namespace
}  // namespace requant
