#include "operator/quantization/layer_tail.h"

namespace requant {

REQUANT_REGISTER_PARAMETER(TailParam);

bool TailQuantizes(const Node& node) {
  const auto* tail = node.find_param<TailParam>();
  return tail != nullptr && tail->dtype() != DType::kFloat32;
}

Shapes ShapesAfterTail(const Node& node, const Shape& result) {
  return TailQuantizes(node) ? WithRange(result) : Shapes{result};
}

DTypes TypesAfterTail(const Node& node) {
  return TailQuantizes(node) ? WithRange(node.param<TailParam>().dtype()) : DTypes{DType::kFloat32};
}

bool WriteTailRange(const OpCall& call) {
  if (!TailQuantizes(call.node)) return false;
  const auto& tail = call.node.param<TailParam>();
  Quantized::Out(call).SetRange(tail.range());
  return true;
}

LayerTail::LayerTail(const Node& node) {
  const auto& tail = node.param<TailParam>();
  if (!tail.then.empty()) function_ = kernel::Function::Parse(tail.then);
  gains_ = tail.then_gains;
  if (TailQuantizes(node)) encoding_ = EncodingOf(tail.range(), tail.dtype());
}

void LayerTail::Attach(const OpCall& call, int64_t channels, kernel::Epilogue& epilogue) const {
  const bool quantizes = WriteTailRange(call);
  if (quantizes || !function_.steps().empty()) epilogue.then = &function_;
  if (!gains_.empty()) {
    if (!quantizes || static_cast<int64_t>(gains_.size()) != channels) {
      Fail("then_gains needs then_type, and a value for each of {} channels", channels);
    }
    epilogue.gains = gains_.data();
  }
  epilogue.out = {call.out[0].raw(), call.out[0].dtype(), channels, encoding_};
}

}  // namespace requant
