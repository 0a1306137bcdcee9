#pragma once

// A quantized layer that gives floats may go on with the function and the quantizer that follow it,
// while its results are in the cache. Only compiled graphs have such nodes.

#include "kernel/conv/epilogue.h"
#include "operator/quantization/ranges.h"

namespace requant {

struct TailParam : dmlc::Parameter<TailParam> {
  std::string then;
  std::vector<float> then_gains;
  int then_type;
  std::optional<float> then_min;
  std::optional<float> then_max;

  DType dtype() const { return static_cast<DType>(then_type); }
  Range range() const { return {then_min.value_or(0), then_max.value_or(0)}; }

  DMLC_DECLARE_PARAMETER(TailParam) {
    DMLC_DECLARE_FIELD(then).set_default("").describe(
        "A function of the float result, as in _requant_function.");
    DMLC_DECLARE_FIELD(then_gains).set_default({}).describe("Then a factor for each channel.");
    DMLC_DECLARE_FIELD(then_type)
        .add_enum("float32", static_cast<int>(DType::kFloat32))
        .add_enum("int8", static_cast<int>(DType::kInt8))
        .add_enum("uint8", static_cast<int>(DType::kUint8))
        .add_enum("int16", static_cast<int>(DType::kInt16))
        .set_default(static_cast<int>(DType::kFloat32))
        .describe("The type to which that is quantized.");
    DMLC_DECLARE_FIELD(then_min).set_default({}).describe("The minimum of its range.");
    DMLC_DECLARE_FIELD(then_max).set_default({}).describe("The maximum of its range.");
  }
};

/// Whether the node has a TailParam that quantizes. It then has three outputs.
bool TailQuantizes(const Node& node);

/// The outputs of a layer whose own result is float.
Shapes ShapesAfterTail(const Node& node, const Shape& result);
DTypes TypesAfterTail(const Node& node);
/// For FInferRange.
bool WriteTailRange(const OpCall& call);

/// A node's tail, ready to run.
class LayerTail {
 public:
  explicit LayerTail(const Node& node);

  /// Has the epilogue write the call's outputs, in rows of `channels`.
  void Attach(const OpCall& call, int64_t channels, kernel::Epilogue& epilogue) const;

 private:
  kernel::Function function_;
  std::vector<float> gains_;
  Encoding encoding_;
};

}  // namespace requant
