#pragma once

// What quantized batch norm and PReLU share: their first input is quantized and its range comes
// last, and the float parameters between go into the factors.

#include "kernel/elementwise/elementwise.h"
#include "operator/quantization/output_param.h"

namespace requant {

inline void ScalesByChannel(Op& op) {
  op.params<OutputParam>()
      .family(OneQuantizedOutput)
      .set_attr<FInferType>([](const Node& node, const DTypes& in) {
        RequireType(node, in, 0, kCodeTypes);
        for (int input = 1; input < static_cast<int>(in.size()); ++input) {
          RequireType(node, in, input, {DType::kFloat32});
        }
        return WithRange(OutputAttrsOf(node).TypeOr(DType::kInt8));
      })
      .set_attr<FQuantized>(QuantizedFrom::kCodes)
      .set_attr<FInferRange>(WriteCalibratedRange)
      .set_attr<FFollowsLayout>(true)
      .set_attr<FMixesLayouts>(true)
      .set_attr<FInPlace>(FirstInput)
      .set_attr<FQuantizedInput>([](const Node&, int input) {
        return QuantizedInput{/*stays_float=*/input > 0, /*takes_accumulators=*/input == 0};
      })
      .set_attr<FRangeSource>(CalibratedOrMeasured);
}

/// The products of factors and a parameter, with broadcasting.
inline Tensor Times(const Tensor& factors, const Tensor& parameter, ScratchPieces& room) {
  static const kernel::Binary kMultiply("mul");
  Tensor products = room.TakeTensor<float>(BroadcastShapes(factors.shape(), parameter.shape()));
  kMultiply.Apply(factors, parameter, products);
  // A parameter that is not finite must not make a result depend on how a kernel treats NaN.
  auto* values = products.data<float>();
  std::transform(values, values + products.size(), values,
                 [](float value) { return std::isnan(value) ? 0 : Factor(value); });
  return products;
}

/// The scratch memory for measuring, for the input's factors, and for one call of Times.
inline size_t ByChannelBytes(const OpCall& call, const Shape& parameter) {
  const Tensor& range = call.in.back();
  return MeasuringBytes(call) + ScratchPieces::BytesFor<float>(range.size()) +
         ScratchPieces::BytesFor<float>(BroadcastShapes(range.shape(), parameter).size());
}

}  // namespace requant
