#include "operator/nn/layer.h"

#include "graph/forward.h"

namespace requant {
namespace {

/// Weights that are no constants are packed anew for each run.
void PackAndRun(const OpCall& call) {
  const auto prepared = (*AttrOf<FPrepare>(call.node))(call.node, call.in);
  RunOnce(prepared->Bind(call), call);
}

}  // namespace

REQUANT_REGISTER_PARAMETER(FusedParam);

Shape LayerShape(const Node& node, InputShapes& in) {
  const Shape result = LayerOf(node).infer_shape(node, in);
  if (WeightInfoOf(node).has_bias) in.Expect(2, {result[ChannelAxis(node, result)]});
  return result;
}

Shape LayerShape(const OpCall& call) {
  std::vector<std::optional<Shape>> shapes{call.in[0].shape(), call.in[1].shape()};
  InputShapes in(call.node, shapes);
  return LayerOf(call.node).infer_shape(call.node, in);
}

int ChannelAxis(const Node& node, const Shape& result) {
  return WeightInfoOf(node).result_rank ? 1 : result.rank() - 1;
}

int64_t MultiplyAdds(const OpCall& call, const kernel::Window& window) {
  const bool transposed = WeightInfoOf(call.node).transposed;
  return call.in[1].size() * (transposed ? window.in_pixels() : window.out_pixels());
}

void DescribeLayer(Op& op, const Layer& layer, int (*residual)(const Node&)) {
  op.set_attr<FFamily>(layer)
      .set_attr<FWeights>(layer.info)
      .set_attr<FCompute>(PackAndRun)
      .set_attr<FInPlace>([=](const Node& node) {
        return HasResidual(node) ? std::optional(residual(node)) : std::nullopt;
      });
  if (layer.channels_last) {
    op.set_attr<FChannelsLast>([=](const Node& node) {
      return HasResidual(node) ? std::vector{0, residual(node)} : std::vector{0};
    });
  }
}

}  // namespace requant
