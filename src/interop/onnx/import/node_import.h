#pragma once

// What a translation from ONNX is written against. A file under import/ ends in a table:
//
//   void Elu(NodeImport& node) {
//     node.Return("LeakyReLU", {node.input(0)},
//                 {{"act_type", "elu"}, {"slope", node.attr("alpha", 1.0F)}});
//   }
//   const ImportTable kFunctionImports{{"Elu", Elu}, {"com.microsoft.Gelu", Gelu}};
//
// A translation throws Error for what it cannot do; its caller adds the file and the node. An
// attribute that it did not read is refused, and so is an output that is needed but was not set.

#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "interop/onnx/file/proto.h"
#include "requant/plugin/format.h"
#include "requant/plugin/graph.h"

namespace requant::onnx {

class GraphImport;
class NodeImport;

using Ints = std::vector<int64_t>;
using Edges = std::vector<Edge>;
using Translation = std::function<void(NodeImport&)>;

/// Registers translations. An operator outside ONNX's own domain is "domain.OpType".
struct ImportTable {
  ImportTable(std::initializer_list<std::pair<const char*, Translation>> translations);
};

/// All that are registered, by that name.
const std::map<std::string, Translation>& Translations();

/// The value of one of our attributes, spelled as the operators read it.
struct AttrText {
  AttrText(std::string value) : text(std::move(value)) {}
  AttrText(const char* value) : text(value) {}
  AttrText(bool value) : text(value ? "True" : "False") {}
  AttrText(DType value) : text(ToString(value)) {}
  AttrText(const Shape& value) : AttrText(Ints(value.begin(), value.end())) {}
  AttrText(const Ints& values);
  AttrText(const std::vector<float>& values);
  AttrText(const std::vector<std::optional<int64_t>>& values);
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  AttrText(Number value) : text(Format("{}", value)) {}

  std::string text;
};
using AttrTexts = std::map<std::string, AttrText>;

/// A sequence whose length only a run will tell. See operators/packed_sequences.h.
struct PackedSequence {
  Edge elements;  ///< Those of all its tensors, as one list.
  Edge extents;   ///< Their shapes, likewise.
  Edge table;     ///< A row for each tensor: where it begins and ends in each of those lists.
  std::set<int> ranks = {};  ///< The ranks that its tensors are known to have.

  Edges edges() const { return {elements, extents, table}; }
};

/// What a name in an ONNX graph stands for: a tensor, or a sequence of known or unknown length.
using Value = std::variant<Edge, Edges, PackedSequence>;

/// One ONNX node on its way into our graph.
class NodeImport {
 public:
  NodeImport(GraphImport& graph, const NodeProto& proto) : graph_(graph), proto_(proto) {}

  const std::string& op_type() const { return proto_.op_type; }
  /// The version of the node's domain.
  int64_t opset() const;

  // ---- Inputs ----

  int num_inputs() const { return static_cast<int>(proto_.inputs.size()); }
  bool has_input(int index) const { return index < num_inputs() && !proto_.inputs[index].empty(); }
  /// Each throws if the input is left out, or is of the other kind.
  Edge input(int index) const;
  const Value& sequence_input(int index) const;
  /// Of either kind.
  const Value& InputValue(int index) const;
  /// All, which must be at least one.
  Edges inputs() const;

  // ---- What is known of a tensor, be it an input or emitted ----

  /// Never a float type of 16 bits. It is float64 only for the operators that float64.cc lists.
  DType dtype(Edge edge) const;
  /// Nothing unless it is the same for inputs of any size.
  std::optional<int> rank(Edge edge) const;
  /// Falls back on what the file declares, which each run then checks.
  int RequireRank(Edge edge) const;
  /// The shape for inputs as they are declared, if it has no open extent. A run may bring others,
  /// so use it only where a node checks it again, as for the shape of a weight.
  std::optional<Shape> usual_shape(Edge edge) const;
  std::optional<int64_t> usual_extent(Edge edge, int64_t axis) const;
  /// Whether it follows from the model's parameters alone. Computes nothing.
  bool is_constant(Edge edge) const;
  /// Its elements, if so.
  std::optional<Tensor> constant(Edge edge) const;
  /// The elements of an input, if it is given and constant.
  std::optional<Ints> constant_ints(int input) const;
  /// Each throws unless the input is constant. A scalar is a tensor of one element.
  Tensor RequireConstant(int input) const;
  double RequireScalar(int input) const;
  /// The node that gives a tensor. Valid until the next is emitted.
  const Node& producer(Edge edge) const;

  // ---- Attributes. T is one of Attribute's types, as in attr<int64_t>("axis", 1). ----

  template <class T>
  std::optional<T> attr(const std::string& name) {
    const Attribute* found = FindAttribute(name);
    if (found == nullptr) return std::nullopt;
    if (!std::holds_alternative<T>(*found)) Fail("the attribute '{}' has the wrong type", name);
    return std::get<T>(*found);
  }
  template <class T>
  T attr(const std::string& name, const T& otherwise) {
    return attr<T>(name).value_or(otherwise);
  }
  template <class T>
  T RequireAttr(const std::string& name) {
    std::optional<T> value = attr<T>(name);
    if (!value) Fail("the attribute '{}' is missing", name);
    return *std::move(value);
  }
  bool flag(const std::string& name, bool otherwise = false) {
    return attr<int64_t>(name, otherwise ? 1 : 0) != 0;
  }
  /// For attributes that do not change the result.
  void Ignore(std::initializer_list<const char*> names) {
    read_.insert(names.begin(), names.end());
  }

  // ---- Emitting. The layer with weights, or else the node of output 0, gets the node's name. ----

  /// Adds a node of ours and gives its first output. Throws if the inputs' types do not fit.
  Edge Emit(const std::string& op, Edges inputs, const AttrTexts& attrs = {});
  Edges EmitAll(const std::string& op, Edges inputs, const AttrTexts& attrs = {});
  Edge Constant(const Tensor& value);
  /// A constant of rank 0.
  Edge Scalar(double value, DType dtype = DType::kFloat32);
  /// A constant int64 vector.
  Edge Vector(const Ints& values);
  /// Translates a graph that may read the names around it, and gives its outputs.
  std::vector<Value> EmitGraph(const GraphProto& graph, const std::vector<Value>& inputs = {});
  /// The number of the next node that is emitted.
  int emitted_count() const;
  /// Whether anything in the file reads a tensor of this name.
  bool IsRead(const std::string& name) const;
  /// Translates another ONNX node, which has this one's name and opset, and gives its first output.
  /// An input Edge{} is left out.
  Edge EmitOnnx(const std::string& op_type, const Edges& inputs,
                std::map<std::string, Attribute> attributes = {});
  /// The same, handing on all attributes that have not been read.
  Edge Delegate(const std::string& op_type, const Edges& inputs);
  /// The transpose of a constant matrix, as a parameter that all who ask for it share.
  Edge TransposedConstant(Edge matrix);

  // ---- Outputs ----

  int num_outputs() const { return static_cast<int>(proto_.outputs.size()); }
  /// Whether the node has this output, and something reads it.
  bool needs_output(int index) const;
  /// Setting one that the node lacks does nothing.
  void SetOutput(int index, Value value) { outputs_[index] = std::move(value); }
  /// Emits a node, whose outputs become this one's.
  void Return(const std::string& op, Edges inputs, const AttrTexts& attrs = {});

 private:
  friend class GraphImport;

  const Attribute* FindAttribute(const std::string& name);
  /// Runs the translation, and refuses the attributes that it left.
  void Translate();
  /// Puts casts around a translation that has no float64 form, if the node needs one.
  void TranslateInFloat64(const Translation& translation);

  GraphImport& graph_;
  const NodeProto& proto_;
  std::vector<std::optional<Value>> inputs_;
  std::map<int, Value> outputs_;
  std::set<std::string> read_;
};

/// The translation that hands all inputs to one operator of ours.
Translation Direct(const std::string& op, const AttrTexts& attrs = {});

/// The type in which we compute ONNX's element type of this number. Throws if there is none.
DType ComputedType(int64_t element_type);

/// The name under which a node's translation is registered.
std::string QualifiedName(const NodeProto& node);

}  // namespace requant::onnx
