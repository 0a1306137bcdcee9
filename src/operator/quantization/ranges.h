#pragma once

// How operators read and write the minimum and maximum that go with quantized data.

#include "core/encoding.h"
#include "kernel/elementwise/combine.h"
#include "operator/common.h"

namespace requant {

/// The three tensors that make a quantized one.
struct Quantized {
  const Tensor& data;
  const Tensor& min;
  const Tensor& max;

  /// The data is input `data`, and its range the inputs `range` and `range + 1`.
  static Quantized In(const OpCall& call, int data, int range) {
    return {call.in[data], call.in[range], call.in[range + 1]};
  }
  /// The first output, and the last two.
  static Quantized Out(const OpCall& call) {
    return {call.out[0], call.out[call.out.size() - 2], call.out.back()};
  }

  bool range_is_known() const { return min.has_data() && max.has_data(); }
  Range range(int64_t index = 0) const {
    return {min.data<float>()[index], max.data<float>()[index]};
  }
  Encoding encoding(int64_t index = 0) const { return EncodingOf(range(index), data.dtype()); }
  /// Throws if the ranges do not agree on it.
  int32_t zero_point() const;
  /// The largest size of a real value.
  float reach() const;

  /// Writes the range, symmetric for a signed type as in MXNet. That does not change its scale.
  void SetRange(Range range, int64_t index = 0) const;

  /// The data as an operand whose factors take it to steps of `out_scale`.
  kernel::Term InStepsOf(double out_scale, ScratchPieces& scratch) const;
  size_t factor_bytes() const { return ScratchPieces::BytesFor<float>(min.size()); }
};

/// The factor that takes codes to steps of `out_scale`.
inline float FactorBetween(const Encoding& in, double out_scale) {
  return Factor(StepOf(in) / out_scale);
}

/// Inputs `range` and `range + 1` hold one value each.
void ExpectOneRange(InputShapes& in, int range);
/// They have one shape, which holds one value or broadcasts against `data`.
void ExpectRanges(InputShapes& in, int range, const Shape& data);

/// Checks the types of one quantized input.
void RequireQuantized(const Node& node, const DTypes& in, int data, int range,
                      const DTypes& allowed);

inline const DTypes kByteTypes{DType::kUint8, DType::kInt8};
inline const DTypes kCodeTypes{DType::kUint8, DType::kInt8, DType::kInt32};

inline Shapes WithRange(const Shape& data, const Shape& range = {1}) {
  return {data, range, range};
}
inline DTypes WithRange(DType data) { return {data, DType::kFloat32, DType::kFloat32}; }

/// For Op::family: the inputs data, min_data and max_data.
void OneQuantizedInput(Op& op);
/// For Op::family: the outputs output, min_output and max_output.
void OneQuantizedOutput(Op& op);

/// For FQuantizedInput.
inline QuantizedInput OnlyFirstIsQuantized(const Node& /*node*/, int input) {
  return {/*stays_float=*/input > 0};
}

/// For FInferRange: hands on the range in the last two inputs.
bool PassRange(const OpCall& call);

/// For Op::family: the quantized form of an operator that only moves the elements of its first
/// input. Any others stay as they are. The operator must be registered already.
std::function<void(Op&)> MovesCodesLike(const std::string& float_op);

}  // namespace requant
