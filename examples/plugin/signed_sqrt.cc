// A plugin: the signed square root that bilinear pooling takes, in float and in int8, and a pass
// that finds it where a model spells it out. docs/cpp.md walks through it.

#include <requant/plugin.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace requant {
namespace {

// ---- The float operator ----

Shapes FloatShape(const Node& /*node*/, InputShapes& in) { return {in[0]}; }

DTypes FloatType(const Node& /*node*/, const DTypes& in) {
  if (in[0] != DType::kFloat32) Fail("it takes float32, not {}", in[0]);
  return in;
}

void SignedSqrt(const Tensor& in, const Tensor& out) {
  std::transform(in.data<float>(), in.data<float>() + in.size(), out.data<float>(),
                 [](float x) { return std::copysign(std::sqrt(std::abs(x)), x); });
}

std::vector<Edge> InPieces(GraphBuilder& graph, const Node& node, const std::vector<Edge>& in) {
  const Edge sign = graph.Call("sign", node.name + "_sign", in);
  const Edge size = graph.Call("abs", node.name + "_abs", in);
  const Edge root = graph.Call("sqrt", node.name + "_sqrt", {size});
  return {graph.Call("elemwise_mul", node.name, {sign, root})};
}

REQUANT_REGISTER_OP(signed_sqrt)
    .describe("Gives sign(x) * sqrt(|x|) for each x.")
    .set_attr<FInferShape>(FloatShape)
    .set_attr<FInferType>(FloatType)
    .set_attr<FCompute>([](const OpCall& call) { SignedSqrt(call.in[0], call.out[0]); })
    .set_attr<FFollowsLayout>(true)
    .set_attr<FPortableForm>(InPieces)
    .set_attr<FQuantizable>(QuantizeType::kSupport)
    .set_attr<FQuantizedOp>([](const Node& node) {
      return Node::Call("quantized_signed_sqrt", node.name, node.attrs);
    });

// ---- Its quantized form ----

Shapes QuantizedShape(const Node& /*node*/, InputShapes& in) {
  in.Expect(1, {1});
  in.Expect(2, {1});
  return {in[0], {1}, {1}};
}

DTypes QuantizedType(const Node& /*node*/, const DTypes& in) {
  if (in[0] != DType::kUint8 && in[0] != DType::kInt8) Fail("it takes 8-bit codes, not {}", in[0]);
  return {in[0], DType::kFloat32, DType::kFloat32};
}

/// The function only rises, so it turns the input's range into the output's.
bool QuantizedRange(const OpCall& call) {
  if (!call.in[1].has_data() || !call.in[2].has_data()) return false;
  SignedSqrt(call.in[1], call.out[1]);
  SignedSqrt(call.in[2], call.out[2]);
  return true;
}

/// Works the function out for each of the 256 codes, and looks the data up in that table.
void QuantizedCompute(const OpCall& call) {
  QuantizedRange(call);
  const Tensor codes(call.in[0].dtype(), {256});
  std::iota(static_cast<uint8_t*>(codes.raw()), static_cast<uint8_t*>(codes.raw()) + 256, 0);
  const Tensor values = ops::dequantize(WithRange(codes, call.in[1], call.in[2]));
  SignedSqrt(values, values);
  const QTensor out = WithRange(call.out[0], call.out[1], call.out[2]);
  const QTensor table = ops::quantize(values, out.scale(), out.zero_point(), codes.dtype());

  const auto* in = static_cast<const uint8_t*>(call.in[0].raw());
  const auto* entries = static_cast<const uint8_t*>(table.codes().raw());
  std::transform(in, in + call.in[0].size(), static_cast<uint8_t*>(call.out[0].raw()),
                 [&](uint8_t code) { return entries[code]; });
}

REQUANT_REGISTER_OP(quantized_signed_sqrt)
    .describe("signed_sqrt of 8-bit codes.")
    .inputs({"data", "min_data", "max_data"})
    .outputs({"output", "min_output", "max_output"})
    .set_attr<FInferShape>(QuantizedShape)
    .set_attr<FInferType>(QuantizedType)
    .set_attr<FInferRange>(QuantizedRange)
    .set_attr<FCompute>(QuantizedCompute)
    .set_attr<FFollowsLayout>(true);

// ---- The pass ----

void FindSignedSqrt(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!node.Is("elemwise_mul") && !node.Is("broadcast_mul")) continue;
    const Node& sign = graph.producer(node.inputs[0]);
    const Node& root = graph.producer(node.inputs[1]);
    if (!sign.Is("sign") || !root.Is("sqrt")) continue;
    const Node& size = graph.producer(root.inputs[0]);
    if (size.Is("abs") && size.inputs == sign.inputs) {
      node = Node::Call("signed_sqrt", node.name, {}, sign.inputs);
    }
  }
}

REQUANT_REGISTER_PASS(FindSignedSqrt);

}  // namespace
}  // namespace requant
