// The forward of the quantized layers. A plain one gives int32 sums. A fused one goes on with what
// requantize, dequantize, quantized_elemwise_add and a clamp would do, by the very same functions.

#include "operator/quantization/quantized_layer.h"

#include <cstring>
#include <mutex>

#include "kernel/conv/integer_conv.h"
#include "operator/nn/layer.h"
#include "operator/quantization/layer_inputs.h"
#include "operator/quantization/layer_sums.h"
#include "operator/quantization/layer_tail.h"
#include "operator/quantization/output_param.h"

namespace requant {
namespace {

bool IsFused(const Node& node) { return node.find_param<FusedParam>() != nullptr; }

Quantized Residual(const OpCall& call) {
  const int input = LayerPorts(call.node).residual();
  return Quantized::In(call, input, input + 1);
}

Shape SumRangeShape(const Node& node, const Shape& own) {
  return ChannelShape(own, ChannelAxis(node, own));
}

Shapes QuantizedLayerShapes(const Node& node, InputShapes& in) {
  const LayerPorts ports(node);
  const Shape own = LayerShape(node, in);
  ExpectOneRange(in, ports.data_range());
  ExpectParameterRanges(node, in);
  if (!IsFused(node)) {
    return WithRange(own,
                     in[ports.weight_range()].size() == 1 ? Shape{1} : SumRangeShape(node, own));
  }

  Shape shape = own;
  if (HasResidual(node)) {
    ExpectRanges(in, ports.residual() + 1, in.symbolic(ports.residual()));
    shape = BroadcastShapes(own, in.symbolic(ports.residual()));
  }
  return HasFloatOutput(node) ? ShapesAfterTail(node, shape) : WithRange(shape);
}

DTypes QuantizedLayerTypes(const Node& node, const DTypes& in) {
  const LayerPorts ports(node);
  RequireLayerTypes(node, in);
  if (!IsFused(node)) return WithRange(DType::kInt32);
  if (HasResidual(node)) {
    RequireQuantized(node, in, ports.residual(), ports.residual() + 1, kCodeTypes);
  }
  const auto& tail = node.param<TailParam>();
  if ((!tail.then.empty() || TailQuantizes(node)) && (!HasFloatOutput(node) || HasResidual(node))) {
    Fail("`then` and `then_type` need enable_float_output, and no residual");
  }
  if (HasFloatOutput(node)) return TypesAfterTail(node);
  if (!CalibratedRange(node)) {
    Fail("a fused layer needs a calibrated range, or enable_float_output");
  }
  // With a residual, "auto" is that of an add whose one side is int32.
  const OutputAttrs& attrs = OutputAttrsOf(node);
  return WithRange(HasResidual(node) ? attrs.TypeOr(DType::kInt8) : attrs.Type());
}

void WriteSumRanges(const LayerSums& sums, const OpCall& call) {
  const Quantized from = sums.Of(call.out[0]);
  std::copy_n(from.min.data<float>(), call.out[1].size(), call.out[1].data<float>());
  std::copy_n(from.max.data<float>(), call.out[2].size(), call.out[2].data<float>());
}

bool InferRange(const OpCall& call) {
  if (IsFused(call.node))
    return HasFloatOutput(call.node) ? WriteTailRange(call) : WriteCalibratedRange(call);
  if (!LayerSums::IsKnown(call)) return false;
  const Shape range_shape = SumRangeShape(call.node, call.out[0].shape());
  const auto memory = AllocateAligned(LayerSums::BytesFor(range_shape.size()));
  ScratchPieces room(memory.get());
  WriteSumRanges(LayerSums(call, range_shape, room), call);
  return true;
}

/// All that follows from the ranges. It is worked out once if they are known before the run.
struct Scaling {
  static size_t BytesFor(const OpCall& call, int64_t channels) {
    return LayerSums::BytesFor(channels) + ScratchPieces::BytesFor<float>(channels) +
           (HasResidual(call.node) ? Residual(call).factor_bytes() : 0);
  }

  Scaling(const OpCall& call, const Shape& range_shape, std::byte* memory)
      : room(memory),
        sums(call, range_shape, room),
        zero_point(Quantized::In(call, 0, LayerPorts(call.node).data_range()).zero_point()) {
    if (!IsFused(call.node)) return;
    if (const std::optional<Range> range = CalibratedRange(call.node);
        range && !HasFloatOutput(call.node)) {
      const Encoding whole = out = EncodingOf(*range, call.out[0].dtype());
      const Bounds bounds = call.node.param<FusedParam>().bounds();
      out.lowest = QuantizeValue(bounds.lower, whole);
      out.highest = std::max(out.lowest, QuantizeValue(bounds.upper, whole));
    }
    const Tensor int32 = Tensor::View(nullptr, DType::kInt32, {});
    sum_factors = sums.Of(int32).InStepsOf(out.scale, room).factors;
    if (HasResidual(call.node)) residual = Residual(call).InStepsOf(out.scale, room);
  }

  ScratchPieces room;
  LayerSums sums;
  int32_t zero_point;
  Encoding out;
  Tensor sum_factors;
  kernel::Term residual;  ///< Without the data of a run.
};

/// A Scaling whose ranges are known before the run. It takes longer than all the rest of binding,
/// so all shapes that have the same ranges share one.
class KnownScaling {
 public:
  KnownScaling(const OpCall& call, const Shape& range_shape)
      : range_shape_(range_shape),
        inputs_(call.in),
        memory_(AllocateAligned(Scaling::BytesFor(call, range_shape.size()))),
        scaling_(call, range_shape, memory_.get()) {}

  const Scaling& get() const { return scaling_; }

  /// Of the data and the residual, only the types count.
  bool Serves(const OpCall& call, const Shape& range_shape) const {
    const int residual = LayerPorts(call.node).residual();
    for (int input = 0; input < static_cast<int>(inputs_.size()); ++input) {
      const Tensor& own = inputs_[input];
      const Tensor& given = call.in[input];
      if (own.dtype() != given.dtype()) return false;
      if (input < 2 || input == residual) continue;
      if (own.shape() != given.shape() || own.layout() != given.layout()) return false;
      if (own.raw() == given.raw()) continue;
      if (!own.has_data() || !given.has_data()) return false;
      if (std::memcmp(own.raw(), given.raw(), own.bytes()) != 0) return false;
    }
    return range_shape == range_shape_;
  }

 private:
  Shape range_shape_;
  std::vector<Tensor> inputs_;
  std::shared_ptr<std::byte> memory_;
  Scaling scaling_;
};

/// A layer for one set of shapes.
class BoundLayer {
 public:
  /// Takes the `latest` scaling if that serves, and else replaces it.
  BoundLayer(const kernel::IntegerConv& conv, const OpCall& call,
             std::shared_ptr<const KnownScaling>& latest)
      : conv_(conv),
        window_(LayerOf(call.node).window(call.node, call.in[0].shape())),
        own_(LayerShape(call)),
        range_shape_(SumRangeShape(call.node, own_)),
        scaling_bytes_(Scaling::BytesFor(call, range_shape_.size())),
        adds_apart_(HasResidual(call.node) && !EpilogueTakesResidual(call)) {
    if (HasFloatOutput(call.node)) tail_.emplace(call.node);
    if (LayerSums::IsKnown(call) && (!HasResidual(call.node) || Residual(call).range_is_known())) {
      if (!latest || !latest->Serves(call, range_shape_)) {
        latest = std::make_shared<const KnownScaling>(call, range_shape_);
      }
      scaling_ = latest;
      scaling_bytes_ = 0;
    }
  }

  const kernel::Window& window() const { return window_; }

  size_t ScratchBytes() const {
    return scaling_bytes_ + (adds_apart_ ? ScratchPieces::BytesFor<int32_t>(own_.size()) : 0) +
           conv_.ScratchBytes(window_);
  }

  void Run(const OpCall& call) const {
    scaling_ ? Run(call, scaling_->get()) : Run(call, Scaling(call, range_shape_, call.scratch));
  }

 private:
  bool EpilogueTakesResidual(const OpCall& call) const {
    const Quantized residual = Residual(call);
    return residual.data.shape() == own_ && !WeightInfoOf(call.node).transposed &&
           (residual.min.size() == 1 || residual.min.shape() == range_shape_);
  }

  void Run(const OpCall& call, const Scaling& scaling) const {
    IsFused(call.node) ? void(InferRange(call)) : WriteSumRanges(scaling.sums, call);
    const int64_t channels = range_shape_.size();
    const Tensor& out = call.out[0];
    const kernel::ConvInput input{call.in[0].raw(), call.in[0].dtype(), scaling.zero_point};
    ScratchPieces scratch(call.scratch + scaling_bytes_);
    kernel::Epilogue epilogue = scaling.sums.epilogue();
    kernel::Term residual = scaling.residual;
    if (HasResidual(call.node)) residual.data = Residual(call).data;

    if (adds_apart_) {
      const Tensor sums = scratch.TakeTensor<int32_t>(own_, out.layout());
      epilogue.out = {sums.raw(), DType::kInt32, channels, {}};
      conv_.Run(window_, input, epilogue, scratch.rest());
      kernel::Combine(kernel::Formula::kAdd, {sums, 0, scaling.sum_factors}, residual, out,
                      scaling.out);
      return;
    }
    epilogue.factors = scaling.sum_factors.data<float>();
    epilogue.residual = {residual.data.raw(),        residual.data.dtype(),          channels,
                         residual.zero_point,        residual.factors.data<float>(), 0,
                         residual.factors.size() > 1};
    epilogue.out = {out.raw(), out.dtype(), channels, scaling.out};
    if (tail_) tail_->Attach(call, channels, epilogue);
    conv_.Run(window_, input, epilogue, scratch.rest());
  }

  const kernel::IntegerConv& conv_;
  kernel::Window window_;
  Shape own_;
  Shape range_shape_;
  size_t scaling_bytes_;
  bool adds_apart_;
  std::shared_ptr<const KnownScaling> scaling_;
  std::optional<LayerTail> tail_;
};

class PreparedLayer final : public PreparedOp {
 public:
  PreparedLayer(const Node& node, const Tensor& weight) {
    const WeightInfo info = WeightInfoOf(node);
    kernel::Filter filter = FilterOf(node, weight);
    const kernel::Window sliding = LayerOf(node).window(node, std::nullopt);
    conv_ = info.transposed ? kernel::PackTransposedConv(filter, sliding, kernel::ActiveIsa())
                            : kernel::PackConv(std::move(filter), sliding, kernel::ActiveIsa());
  }

  bool Absorbs(int input) const override { return input == 1; }

  Step Bind(const OpCall& call) const override {
    const std::lock_guard lock(mutex_);
    const BoundLayer layer(*conv_, call, scaling_);
    return {[layer](const OpCall& now) { layer.Run(now); }, layer.ScratchBytes(),
            conv_->name(layer.window()), MultiplyAdds(call, layer.window())};
  }

 private:
  std::unique_ptr<kernel::IntegerConv> conv_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const KnownScaling> scaling_;
};

std::unique_ptr<PreparedOp> PrepareQuantizedLayer(const Node& node, const std::vector<Tensor>& in) {
  // A weight of another type is left for type inference to report.
  if (!in[1].has_data() || in[1].dtype() != DType::kInt8) return nullptr;
  return std::make_unique<PreparedLayer>(node, in[1]);
}

void DescribeQuantizedLayer(Op& op, const Op& float_op) {
  DescribeIntegerLayer(op, float_op);
  op.family(FloatOrQuantizedOutput)
      .set_attr<FInferShape>(QuantizedLayerShapes)
      .set_attr<FInferType>(QuantizedLayerTypes)
      .set_attr<FQuantized>(QuantizedFrom::kCodes)
      .set_attr<FInferRange>(InferRange)
      .set_attr<FPrepare>(PrepareQuantizedLayer);
}

}  // namespace

std::function<void(Op&)> QuantizedLayer(const std::string& float_op,
                                        const std::string& fused_name) {
  return [=](Op& op) {
    const Op& base = Op::Extend(float_op).family(QuantizedAs(op.name, QuantizeType::kMust));
    DescribeQuantizedLayer(op.set_attr<FNeedRequantize>(true).set_attr<FFusedOp>(fused_name), base);
    Op& fused =
        Op::Register(fused_name)
            .describe(op.name + " with an add, a clamp and its rounding, as compiling fuses them.");
    DescribeQuantizedLayer(fused, base);
    fused.params<FusedParam, OutputParam, FloatOutputParam, TailParam>();
  };
}

}  // namespace requant
