#pragma once

// What an operator can say about itself. Like all of plugin/, this header is tied to one version of
// requant. Functions throw Error for a bad node; their caller adds its name and input shapes.

#include <any>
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

enum class InputUse {
  kValues,
  /// Only its shape and type. The forward gets it without data, and a node whose other inputs are
  /// constants is computed when shapes are bound.
  kShape,
  /// It stands for indices, lengths or other whole numbers, which no node on the way may round.
  kIndices,
};

/// What a node reads of an input. Default: kValues.
struct FInputUse {
  using Type = std::function<InputUse(const Node&, int input)>;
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

/// With FMixesLayouts: the outputs' layout for this first input, in place of the rule above.
struct FOutputLayout {
  using Type = std::function<Layout(const Node&, const Tensor& data)>;
};

/// An input whose memory the first output may take, if they have the same size and layout.
struct FInPlace {
  using Type = std::function<std::optional<int>(const Node&)>;
};

/// Whether the last bits of a float result may differ between CPUs, as oneDNN's do.
struct FDependsOnCpu {
  using Type = std::function<bool(const Node&)>;
};

/// For operators that share their forward and differ in a rule, such as a convolution's geometry:
/// that rule, in a type of the family's own.
struct FFamily {
  using Type = std::any;
};

// ---- What a node computes ----

/// How the elements of a result come about.
enum class OpKind {
  kOther,
  kIdentity,       ///< At inference, each output is the input at its place.
  kMove,           ///< They are copies of the first input's.
  kJoin,           ///< They are copies of any input's.
  kCast,           ///< They are the input's, in another type.
  kShape,          ///< They are the input's extents.
  kElementwise,    ///< Each follows from those that broadcast to its place.
  kChannelwise,    ///< Each channel follows from that of the input, and scales as that one does.
  kSoftmax,        ///< From logits, to which a mask of huge negative values may have been added.
  kMatrixProduct,  ///< From a product of two activations. A layer has FWeights instead.
  kSelection,      ///< They are picked or ordered by value, so the least error may change them all.
};

/// Default: kOther.
struct FOpKind {
  using Type = std::function<OpKind(const Node&)>;
};

/// One of requant's own functions, such as "relu", "clip" from alpha to beta, or "add".
struct ElementFunction {
  std::string name;
  int inputs = 1;  ///< Or 2. A function of two values with one input takes `alpha` as the other.
  float alpha = 0;
  float beta = 0;
};

/// The function that a node applies to each element, if that is all it does apart from rounding.
struct FElementFunction {
  using Type = std::function<std::optional<ElementFunction>(const Node&)>;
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

/// Marks a convolution or fully connected layer, float or quantized.
struct FWeights {
  using Type = std::function<WeightInfo(const Node&)>;
};

/// Marks a recurrent layer, and gives the type of its weights. Its data and its results are float
/// either way, so to the passes it is no quantized operator.
struct FRecurrentWeights {
  using Type = DType;
};

/// The same function in other operators. Adds those nodes, reading `inputs`, and returns the node's
/// outputs. An operator without FCompute always runs this way. One with it is written as ONNX this
/// way, and so is its quantized form.
struct FPortableForm {
  using Type =
      std::function<std::vector<Edge>(GraphBuilder&, const Node&, const std::vector<Edge>& inputs)>;
};

/// The operator that also does what usually follows. A layer's takes a residual, a clamp and the
/// rounding as further inputs and attributes. Any other's takes the same, and applies a ReLU.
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

/// The quantized form of a node, without inputs, or nothing if these attributes have none. It takes
/// the node's inputs and then a minimum and maximum for each that is quantized. It gives the node's
/// outputs and then their minimum and maximum.
struct FQuantizedOp {
  using Type = std::function<std::optional<Node>(const Node&)>;
};

/// Likewise, the form with a range for each row, taken at run time. That needs no calibration, and
/// a row's result depends on neither its batch nor padding. It may give floats, without a range.
struct FByRowsOp {
  using Type = std::function<std::optional<Node>(const Node&)>;
};

// ---- Quantizing: attributes of the quantized operator ----

enum class QuantizedFrom {
  kCodes,   ///< It reads codes with their ranges.
  kFloats,  ///< It rounds floats by itself.
};

/// Marks a quantized operator. With FInferRange it may be left out, and is then kCodes.
struct FQuantized {
  using Type = QuantizedFrom;
};

/// The reverse of FQuantizedOp: the float nodes, without inputs, that compute the result before it
/// is rounded. The first takes the node's operands, and any other the result of the one before.
/// Default: the operator with FPortableForm whose FQuantizedOp gives this node.
struct FFloatOp {
  using Type = std::function<std::vector<Node>(const Node&)>;
};

/// How a quantized node takes an input of its float form. By default: as 8-bit codes.
struct QuantizedInput {
  /// It is not quantized, and has no range.
  bool stays_float = false;
  /// With a calibrated range the node also takes int32, which then need not be rounded.
  bool takes_accumulators = false;
  /// Where the node is a form of FByRowsOp: the attributes of the input's `_requant_quantize_rows`.
  std::optional<Attrs> by_rows = {};
};

struct FQuantizedInput {
  using Type = std::function<QuantizedInput(const Node&, int input)>;
};

/// Where the range of a result comes from.
enum class RangeSource {
  kInputs,  ///< It follows from the inputs' ranges.
  /// It is theirs, and values that it cuts off may as well be cut off in the inputs.
  kShared,
  /// The node rounds to `out_type` in the range `min_calib_range` to `max_calib_range`. Until it
  /// has those, the range follows from the inputs'.
  kCalibration,
  /// The node could take those too, but lacks them, and measures the whole batch at run time.
  kBatch,
  kRows,  ///< It measures each row at run time.
};

/// Default: kInputs.
struct FRangeSource {
  using Type = std::function<RangeSource(const Node&)>;
};

/// Unless a quantized operator has a single output, its last two are the minimum and maximum of the
/// others. Writes those two and returns true if the tensors with data decide them, so that they are
/// known before a run. Default: only a run tells.
struct FInferRange {
  using Type = std::function<bool(const OpCall&)>;
};

/// The result is int32, unless the node has a calibrated range.
struct FNeedRequantize {
  using Type = bool;
};

// ---- Asking a node, with the defaults filled in ----

bool ReadsOnlyShape(const Node& node, int input);
bool ReadsIndices(const Node& node, int input);
OpKind KindOf(const Node& node);
/// The node must have FWeights.
WeightInfo WeightInfoOf(const Node& node);

/// Null unless the node's operator is of the family that has this type of rule.
template <class Rule>
const Rule* FamilyOf(const Node& node) {
  return std::any_cast<Rule>(AttrOf<FFamily>(node));
}

std::optional<ElementFunction> ElementFunctionOf(const Node& node);
/// The name of the function that a float node applies to its two inputs, if that is all it does.
std::optional<std::string> BinaryOf(const Node& node);
/// Whether a node, float or quantized, only adds two tensors.
bool IsAdd(const Node& node);

/// Real values, either of which may be infinite.
struct Bounds {
  float lower;
  float upper;
};

/// The bounds, if a node, float or quantized, only clamps its first input.
std::optional<Bounds> ClampOf(const Node& node);

bool IsQuantized(const Node& node);
bool IsQuantizer(const Node& node);
/// See FFloatOp. Empty if the node has none, as a conversion does.
std::vector<Node> FloatFormOf(const Node& node);

QuantizedInput QuantizedInputOf(const Node& node, int input);
bool StaysFloat(const Node& node, int input);
bool ReadsAccumulators(const Node& node);

RangeSource RangeSourceOf(const Node& node);
bool SharesRangeWithInputs(const Node& node);
bool TakesCalibratedRange(const Node& node);
/// Whether it does so across the whole batch.
bool MeasuresRange(const Node& node);
/// See FInferRange.
bool TryInferRange(const OpCall& call);

}  // namespace requant
