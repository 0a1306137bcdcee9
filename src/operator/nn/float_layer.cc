// The forward of the float layers.

#include "kernel/elementwise/elementwise.h"
#include "kernel/onednn/float_conv.h"
#include "operator/nn/layer.h"
#include "operator/nn/weight_matrix.h"

namespace requant {
namespace {

bool HasBias(const Node& node) { return WeightInfoOf(node).has_bias; }

int ResidualInput(const Node& node) { return HasBias(node) ? 3 : 2; }

Names InputNames(const Node& node) {
  Names names{"data", "weight"};
  if (HasBias(node)) names.emplace_back("bias");
  if (HasResidual(node)) names.emplace_back("residual");
  return names;
}

Shapes FloatLayerShapes(const Node& node, InputShapes& in) {
  const Shape own = LayerShape(node, in);
  return {HasResidual(node) ? BroadcastShapes(own, in.symbolic(ResidualInput(node))) : own};
}

class PreparedFloatLayer final : public PreparedOp {
 public:
  explicit PreparedFloatLayer(const kernel::FloatFilter& filter) : conv_(filter) {}

  bool Absorbs(int input) const override { return input == 1; }

  Step Bind(const OpCall& call) const override {
    const auto* fused = call.node.find_param<FusedParam>();
    const Bounds bounds = fused != nullptr ? fused->bounds() : Bounds{-INFINITY, INFINITY};
    const kernel::Window window = LayerOf(call.node).window(call.node, call.in[0].shape());
    const Shape own = LayerShape(call);
    const bool with_sum = HasResidual(call.node);
    const int residual = ResidualInput(call.node);
    const int64_t work = MultiplyAdds(call, window);
    if (own != call.out[0].shape()) return BindBroadcast(window, own, residual, bounds, work);

    const auto conv = conv_.Bind(window, {with_sum, bounds.lower, bounds.upper});
    const auto run = [=](const OpCall& now) {
      if (with_sum) Copy(now.in[residual], now.out[0]);
      conv.run(now.in[0].data<float>(), now.out[0].data<float>(), now.scratch);
    };
    return {run, conv.scratch_bytes, conv.name, work};
  }

 private:
  /// For a residual that is larger than the layer's own result.
  Step BindBroadcast(const kernel::Window& window, const Shape& own, int residual, Bounds bounds,
                     int64_t work) const {
    const auto conv = conv_.Bind(window, {});
    const auto run = [=, add = kernel::Binary("add"),
                      clip = kernel::Unary("clip", bounds.lower, bounds.upper)](const OpCall& now) {
      ScratchPieces scratch(now.scratch);
      const Tensor result = scratch.TakeTensor<float>(own, now.out[0].layout());
      conv.run(now.in[0].data<float>(), result.data<float>(), scratch.rest());
      add.Apply(result, now.in[residual], now.out[0]);
      clip.Apply(now.out[0], now.out[0]);
    };
    return {run, ScratchPieces::BytesFor<float>(own.size()) + conv.scratch_bytes, conv.name, work};
  }

  kernel::FloatConv conv_;
};

std::unique_ptr<PreparedOp> PrepareFloatLayer(const Node& node, const std::vector<Tensor>& in) {
  const WeightInfo info = WeightInfoOf(node);
  const Tensor bias = info.has_bias ? in[2] : Tensor();
  if (!in[1].has_data() || bias.has_data() != info.has_bias) return nullptr;
  WeightMatrix(in[1].shape(), info).rows();  // Throws for a weight that no data could fit.
  return std::make_unique<PreparedFloatLayer>(
      kernel::FloatFilter{in[1], bias, info.groups, info.transposed});
}

void DescribeFloatLayer(Op& op, const Layer& layer) {
  DescribeLayer(op, layer, ResidualInput);
  op.inputs({"data", "weight", "bias"}, InputNames)
      .set_attr<FInferShape>(FloatLayerShapes)
      .set_attr<FInferType>(FloatTypes)
      .set_attr<FPrepare>(PrepareFloatLayer)
      .set_attr<FDependsOnCpu>(Always);
}

}  // namespace

std::function<void(Op&)> FloatLayer(const Layer& layer, const std::string& fused_name) {
  return [=](Op& op) {
    DescribeFloatLayer(op.set_attr<FFusedOp>(fused_name), layer);
    Op& fused = Op::Register(fused_name)
                    .describe(op.name + " with an add and a clamp, as compiling fuses them.")
                    .params_of(op)
                    .params<FusedParam>();
    DescribeFloatLayer(fused, layer);
  };
}

}  // namespace requant
