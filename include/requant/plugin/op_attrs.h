#pragma once

// What an operator can say about itself. Like all of plugin/, this header is tied to one version of
// requant. Functions throw Error for a bad node; their caller adds its name and input shapes.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "requant/plugin/extents.h"
#include "requant/plugin/op.h"

namespace requant {

// ---- Inference ----

/// The shapes of a node's inputs. A parameter's may be unknown until the operator states it.
///
/// A rule also serves models whose extents are open. Where it asks for more than is known, it is
/// left by an exception that is no error, and its results count as unknown.
class InputShapes {
 public:
  /// Without `partial_values`, the caller is a run, which can wait for any value.
  InputShapes(const Node& node, std::vector<std::optional<Shape>>& shapes,
              const std::vector<Tensor>* values = nullptr,
              const std::vector<Tensor>* partial_values = nullptr)
      : node_(node), shapes_(shapes), values_(values), partial_values_(partial_values) {}

  int size() const { return static_cast<int>(shapes_.size()); }
  /// Whether at least the rank is.
  bool known(int input) const { return shapes_[input].has_value(); }
  /// A shape without open extents.
  const Shape& operator[](int input) const;
  /// A shape that may have open extents: see plugin/extents.h.
  const Shape& symbolic(int input) const;
  /// The same, for an operator that takes only one rank, and so need not be told it.
  Shape symbolic(int input, int usual_rank) const;
  /// Sets what is unknown of a shape, and checks what is known.
  void Expect(int input, const Shape& shape);

  /// The elements of an input on which the result's shape depends, such as a list of extents. If
  /// they depend on the model's data, a run pauses here to bind the rest: so ask for small tensors.
  const Tensor& value(int input) const;
  /// The same, for a rule that can tell something without them. Null if only a run will tell.
  const Tensor* optional_value(int input) const;
  /// The same, or else an int64 tensor with open extents for the elements that only a run will
  /// tell.
  Tensor symbolic_value(int input) const;

 private:
  const Node& node_;
  std::vector<std::optional<Shape>>& shapes_;
  const std::vector<Tensor>* values_;
  const std::vector<Tensor>* partial_values_;
};

using Shapes = std::vector<Shape>;
using DTypes = std::vector<DType>;

/// Required. The shapes of the outputs.
struct FInferShape {
  using Type = std::function<Shapes(const Node&, InputShapes&)>;
};

/// Required. The types of the outputs.
struct FInferType {
  using Type = std::function<DTypes(const Node&, const DTypes&)>;
};

/// Whether only the shape and type of an input matter. The forward gets it without data, and a node
/// whose other inputs are constants is computed when shapes are bound.
struct FReadsOnlyShape {
  using Type = std::function<bool(const Node&, int input)>;
};

// ---- Running ----

/// The arguments of a forward. Before a run, only the tensors known by then have data.
struct OpCall {
  const Node& node;
  const std::vector<Tensor>& in;
  const std::vector<Tensor>& out;
  std::byte* scratch = nullptr;  ///< As much as was requested, aligned to 64 bytes.
};

/// Required. Overwrites the outputs, and keeps no state.
struct FCompute {
  using Type = std::function<void(const OpCall&)>;
};

/// The bytes of scratch memory that FCompute needs. Default: none.
struct FResourceRequest {
  using Type = std::function<size_t(const OpCall&)>;
};

/// A forward for one set of shapes.
struct Step {
  std::function<void(const OpCall&)> run;
  size_t scratch_bytes = 0;
  std::string kernel;  ///< For profiles.
  int64_t multiply_adds = 0;
};

/// A node whose constant inputs have been packed. Any thread may bind it and run its steps.
class PreparedOp {
 public:
  virtual ~PreparedOp() = default;
  /// The step may refer to this object, which outlives it.
  virtual Step Bind(const OpCall& call) const = 0;
  /// Whether it has its own copy of an input, whose data the runtime then frees.
  virtual bool Absorbs(int input) const = 0;
};

/// Packs a node's constants, which are the tensors with data. May return null to use FCompute.
struct FPrepare {
  using Type = std::function<std::unique_ptr<PreparedOp>(const Node&, const std::vector<Tensor>&)>;
};

/// Marks a quantized operator. Unless it has a single output, its last two are the minimum and
/// maximum of the others. Writes those two and returns true if the tensors with data decide them,
/// so that they are known before a run.
struct FInferRange {
  using Type = std::function<bool(const OpCall&)>;
};

inline bool IsQuantized(const Node& node) { return AttrOf<FInferRange>(node) != nullptr; }

/// The inputs that must be channels-last; the first output then is too. Default: all are row-major.
struct FChannelsLast {
  using Type = std::function<std::vector<int>(const Node&)>;
};

/// The order of the elements does not matter. The forward gets its inputs and outputs all in one
/// layout, which is channels-last if that spares a copy.
struct FFollowsLayout {
  using Type = bool;
};

/// With FFollowsLayout: the forward reads each input by its own strides, so each stays as it lies.
/// The outputs are channels-last if an input of their rank is.
struct FMixesLayouts {
  using Type = bool;
};

/// An input whose memory the first output may take, if they have the same size and layout.
struct FInPlace {
  using Type = std::function<std::optional<int>(const Node&)>;
};

/// Whether the last bits of a float result may differ between CPUs, as oneDNN's do.
struct FDependsOnCpu {
  using Type = std::function<bool(const Node&)>;
};

// ---- Simplifying and fusing ----

/// Whether the node hands its first input on unchanged at inference.
struct FIsIdentity {
  using Type = std::function<bool(const Node&)>;
};

/// Real values, either of which may be infinite.
struct Bounds {
  float lower;
  float upper;
};

/// The bounds, if all that the node does is clamp its first input.
struct FClamp {
  using Type = std::function<std::optional<Bounds>(const Node&)>;
};

/// The operator adds its first two inputs.
struct FIsAdd {
  using Type = bool;
};

/// A layer's data is input 0, its weight input 1 and its bias, if it has one, input 2.
struct WeightInfo {
  bool has_bias = false;
  int64_t groups = 1;
  /// The weight is (in, out / groups, kernel...), and not (out, in / groups, kernel...).
  bool transposed = false;
  /// The result's channels are on axis 1. If its rank follows the data's, they are on the last.
  std::optional<int> result_rank;
};

/// Marks a convolution or matrix product, float or quantized.
struct FWeights {
  using Type = std::function<WeightInfo(const Node&)>;
};

/// The operator that does the same and can also add a residual, clamp and requantize.
struct FFusedOp {
  using Type = std::string;
};

// ---- Quantizing: attributes of the float operator ----

enum class QuantizeType {
  kNone,
  kSupport,  ///< Worth it only between quantized neighbours.
  kMust,
};

/// Default: kNone.
struct FQuantizable {
  using Type = QuantizeType;
};

/// The quantized twin of a node, without inputs, or nothing if these attributes have none. The twin
/// takes the node's inputs and then a minimum and maximum for each that is quantized. It gives the
/// node's outputs and then their minimum and maximum.
struct FQuantizedOp {
  using Type = std::function<std::optional<Node>(const Node&)>;
};

/// Whether the node's first input stands for whole numbers, such as indices, which no node on the
/// way there may round.
struct FReadsWholeNumbers {
  using Type = std::function<bool(const Node&)>;
};

/// The operator reads logits, to which a mask of huge negative values may have been added.
struct FReadsLogits {
  using Type = bool;
};

// ---- Quantizing: attributes of the quantized operator ----

/// Whether an input stays float, and has no range. Default: all are quantized.
struct FAvoidQuantizeInput {
  using Type = std::function<bool(const Node&, int input)>;
};

/// The result is int32, unless the node has a calibrated range.
struct FNeedRequantize {
  using Type = bool;
};

/// Whether the node rounds to `out_type` in the range `min_calib_range` to `max_calib_range`.
struct FTakesCalibratedRange {
  using Type = std::function<bool(const Node&)>;
};

/// Whether values that the output's range cuts off may as well be cut off in the inputs.
struct FSharesRangeWithInputs {
  using Type = std::function<bool(const Node&)>;
};

/// With a calibrated range, the operator takes int32 inputs, which then need not be rounded.
struct FReadsAccumulators {
  using Type = bool;
};

/// The operator turns floats into codes.
struct FIsQuantizer {
  using Type = bool;
};

/// Whether the node takes a range from its data at run time, across the whole batch.
struct FMeasuresRange {
  using Type = std::function<bool(const Node&)>;
};

}  // namespace requant
