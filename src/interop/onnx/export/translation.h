#pragma once

// How an operator is written as ONNX. A file in this folder registers its translations:
//
//   Values Softmax(Translation& t) {
//     return {t.Emit("Softmax", {t.input(0)}, {{"axis", t.Int("axis")}})};
//   }
//   REQUANT_EXPORT({"softmax", Softmax}, {"Flatten", SameAs("Flatten")});
//
// A quantized form needs none: it is written as its float operator between DequantizeLinear and
// QuantizeLinear. Nodes and constants that no output needs are dropped afterwards.

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "interop/onnx/file/proto.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant::onnx {

/// Reductions other than ReduceSum take `axes` as an attribute here, and Pad has no `axes`.
inline constexpr int64_t kWrittenOpset = 17;

/// The name of a tensor in the ONNX graph.
using Value = std::string;
using Values = std::vector<Value>;
using Ints = std::vector<int64_t>;
using Attributes = std::map<std::string, Attribute>;

class Exporter;

/// One node on its way into an ONNX graph.
class Translation {
 public:
  Translation(Exporter& exporter, int id);

  const Node& node;

  // ---- Inputs and outputs ----

  Value input(int index) const;
  Values inputs() const;
  /// Any tensor from which an input is computed.
  Value value(Edge edge) const;
  DType type(int input) const;
  DType output_type(int index = 0) const;
  /// With Shape::kOpen for each extent that may change from run to run. Take those with Extents.
  std::optional<Shape> known_shape(int input) const;
  /// These throw if it is not known, and ask for the shapes of the model's inputs. So prefer a
  /// translation that needs none of them.
  Shape shape(int input) const;
  int64_t extent(int input, int axis) const;
  int rank(int input) const { return shape(input).rank(); }
  /// Counts a negative axis from the end, and only then needs the rank.
  int64_t Axis(int input, int64_t axis) const { return axis < 0 ? axis + rank(input) : axis; }
  /// Without data, unless the input is a constant.
  Tensor constant(int input) const;
  const Graph& graph() const;

  // ---- Attributes. One that the node lacks has its operator's default. ----

  std::string Text(const std::string& name) const;
  /// Whether it is not None.
  bool Has(const std::string& name) const { return Text(name) != "None"; }
  int64_t Int(const std::string& name) const;
  double Double(const std::string& name) const;
  float Float(const std::string& name) const { return static_cast<float>(Double(name)); }
  /// None is false.
  bool Flag(const std::string& name) const;
  /// None is empty.
  Ints Tuple(const std::string& name) const;
  std::vector<std::optional<int64_t>> TupleWithNone(const std::string& name) const;
  std::vector<float> Floats(const std::string& name) const;

  // ---- Emitting. An integer attribute must be an int64_t. ----

  Value Emit(const std::string& op, const Values& inputs, const Attributes& attributes = {});
  Values EmitMany(int outputs, const std::string& op, const Values& inputs,
                  const Attributes& attributes = {});
  Value Constant(const Tensor& value);
  /// An int64 tensor of rank 1.
  Value List(const Ints& values);
  /// A tensor of rank 0.
  Value Scalar(double value, DType dtype = DType::kFloat32);
  Value Cast(const Value& value, DType dtype);
  /// The same, unless the two types are equal.
  Value Convert(const Value& value, DType from, DType to) {
    return from == to ? value : Cast(value, to);
  }
  /// An input, with a Cast if it has another type.
  Value InputAs(int index, DType dtype);
  /// The extents of the axes [first, last) at run time, as a list. Both may be negative.
  Value Extents(const Value& value, int64_t first = 0, std::optional<int64_t> last = {});
  /// The extent of one axis, as a list of one.
  Value Extent(const Value& value, int64_t axis);
  /// Joins lists.
  Value Join(const Values& lists);
  /// 0 copies an extent, and -1 is inferred.
  Value Reshape(const Value& value, const Ints& extents);
  /// Gives a scalar one axis, as MXNet's older operators do, and leaves any other rank.
  Value WithAnAxis(const Value& value) { return Emit("Expand", {value, List({1})}); }
  Value Transpose(const Value& value, const Ints& order);
  Value Unsqueeze(const Value& value, const Ints& axes);
  Value Squeeze(const Value& value, const Ints& axes);
  Value Slice(const Value& value, int64_t axis, int64_t begin, int64_t end = INT64_MAX);
  /// `op` is ReduceSum, ReduceMax or their like. No axes mean all.
  Value Reduce(const std::string& op, const Value& value, const Ints& axes, bool keep_axes);

  /// For a subgraph: a name for one of its inputs, and a graph of the nodes that `body` emits.
  Value NewName(const std::string& stem);
  Attribute Subgraph(const std::vector<ValueInfo>& inputs,
                     const std::function<std::vector<ValueInfo>()>& body);
  /// Within such a `body`: emits one of the node's own subgraphs, and gives its results.
  std::vector<ValueInfo> EmitSubgraph(int index, const Values& arguments = {});
  /// A tensor's type and shape, under the name that it has so far.
  ValueInfo Describe(Edge edge) const;

 private:
  Exporter& exporter_;
  int id_;
};

/// Emits ONNX nodes, and returns a value for each output of the node.
using Translator = std::function<Values(Translation&)>;

/// One ONNX operator, with the same inputs and outputs.
Translator SameAs(const std::string& op, const Attributes& attributes = {});

/// By the operators' names, which are not aliases.
bool AddTranslators(std::initializer_list<std::pair<const char*, Translator>> translators);

/// Null if the node has no translation.
const Translator* TranslatorOf(const Node& node);

}  // namespace requant::onnx

#define REQUANT_EXPORT(...)                                                   \
  [[maybe_unused]] static const bool REQUANT_CONCAT(exported_, __COUNTER__) = \
      ::requant::onnx::AddTranslators({__VA_ARGS__})
