#include "interop/onnx/import/node_import.h"

#include "core/dtype.h"
#include "graph/forward.h"
#include "interop/onnx/import/graph_import.h"
#include "requant/onnx.h"

namespace requant::onnx {
namespace {

std::map<std::string, Translation>& Table() {
  static std::map<std::string, Translation> table;
  return table;
}

template <class T, class Spell>
std::string Tuple(const std::vector<T>& values, const Spell& spell) {
  std::string text;
  for (const T& value : values) text += Format("{}{}", text.empty() ? "" : ", ", spell(value));
  return Format("({}{})", text, values.size() == 1 ? "," : "");
}

}  // namespace

ImportTable::ImportTable(std::initializer_list<std::pair<const char*, Translation>> translations) {
  Table().insert(translations.begin(), translations.end());
}

const std::map<std::string, Translation>& Translations() { return Table(); }

AttrText::AttrText(const Ints& values) : text(Tuple(values, [](int64_t n) { return n; })) {}

AttrText::AttrText(const std::vector<float>& values)
    : text(Tuple(values, [](float x) { return x; })) {}

AttrText::AttrText(const std::vector<std::optional<int64_t>>& values)
    : text(Tuple(values, [](std::optional<int64_t> n) { return n ? Format("{}", *n) : "None"; })) {}

int64_t NodeImport::opset() const { return graph_.opset(proto_.domain); }

const Value& NodeImport::InputValue(int index) const {
  if (!has_input(index)) Fail("its input {} is missing", index);
  return *inputs_[index];
}

Edge NodeImport::input(int index) const {
  const auto* edge = std::get_if<Edge>(&InputValue(index));
  if (edge == nullptr) Fail("its input '{}' must be a tensor", proto_.inputs[index]);
  return *edge;
}

const Value& NodeImport::sequence_input(int index) const {
  const Value& value = InputValue(index);
  if (std::holds_alternative<Edge>(value)) {
    Fail("its input '{}' must be a sequence", proto_.inputs[index]);
  }
  return value;
}

Edges NodeImport::inputs() const {
  Edges edges{input(0)};
  for (int index = 1; index < num_inputs(); ++index) edges.push_back(input(index));
  return edges;
}

DType NodeImport::dtype(Edge edge) const { return graph_.draft.dtype(edge); }

std::optional<int> NodeImport::rank(Edge edge) const { return graph_.shapes.Rank(edge); }

int NodeImport::RequireRank(Edge edge) const {
  const std::optional<int> known = graph_.shapes.AssumeRank(edge);
  if (!known) {
    Fail(ErrorKind::kInvalidOption,
         "the rank of '{}' must be known at load. Give the shapes of the inputs with {}",
         producer(edge).name, OptionName("LoadOptions::shapes"));
  }
  return *known;
}

std::optional<Shape> NodeImport::usual_shape(Edge edge) const {
  const std::optional<Shape> shape = graph_.shapes.UsualShape(edge);
  return shape && !shape->has_open_extent() ? shape : std::nullopt;
}

std::optional<int64_t> NodeImport::usual_extent(Edge edge, int64_t axis) const {
  const Shape shape = graph_.shapes.UsualShape(edge).value_or(Shape());
  if (axis < -shape.rank() || axis >= shape.rank()) return std::nullopt;
  const int64_t extent = shape[static_cast<int>(axis < 0 ? axis + shape.rank() : axis)];
  return extent != Shape::kOpen ? std::optional(extent) : std::nullopt;
}

bool NodeImport::is_constant(Edge edge) const { return graph_.draft.is_constant(edge); }

std::optional<Tensor> NodeImport::constant(Edge edge) const {
  if (!is_constant(edge)) return std::nullopt;
  try {
    return graph_.draft.Compute(edge);
  } catch (const TooLargeToFold&) {
    return std::nullopt;  // A run will compute it.
  } catch (const Error&) {
    if (!graph_.in_subgraph()) throw;
    return std::nullopt;  // A subgraph need only make sense when it runs.
  }
}

std::optional<Ints> NodeImport::constant_ints(int input) const {
  const std::optional<Tensor> value =
      has_input(input) ? constant(this->input(input)) : std::nullopt;
  if (!value) return std::nullopt;
  return value->ToVector<int64_t>();
}

Tensor NodeImport::RequireConstant(int input) const {
  const Edge edge = this->input(input);
  if (!is_constant(edge)) {
    Fail(ErrorKind::kUnsupported,
         "its input '{}' is supported only as a constant. Export it as an initializer",
         proto_.inputs[input]);
  }
  return graph_.draft.Compute(edge);
}

double NodeImport::RequireScalar(int input) const {
  const Tensor value = RequireConstant(input);
  if (value.size() != 1) {
    Fail("its input '{}' is {}, but must be one number", proto_.inputs[input], value.shape());
  }
  return value.ToVector<double>()[0];
}

const Node& NodeImport::producer(Edge edge) const { return graph_.draft.node(edge.node); }

const Attribute* NodeImport::FindAttribute(const std::string& name) {
  read_.insert(name);
  const auto found = proto_.attributes.find(name);
  if (found == proto_.attributes.end()) return nullptr;
  const auto* graph = std::get_if<std::shared_ptr<const GraphProto>>(&found->second);
  if (graph != nullptr && *graph == nullptr) {
    Fail(ErrorKind::kUnsupported, "the attribute '{}' is of a type that is not supported", name);
  }
  return &found->second;
}

Edges NodeImport::EmitAll(const std::string& op, Edges inputs, const AttrTexts& attrs) {
  Attrs texts;
  for (const auto& [key, value] : attrs) texts[key] = value.text;
  const std::string name = Format("{}_{}", NodeName(proto_), op.substr(op.find_first_not_of('_')));
  return graph_.draft.Add(Node::Call(op, name, std::move(texts), std::move(inputs)));
}

Edge NodeImport::Emit(const std::string& op, Edges inputs, const AttrTexts& attrs) {
  return EmitAll(op, std::move(inputs), attrs)[0];
}

Edge NodeImport::Constant(const Tensor& value) {
  return graph_.draft.Add(Node::Parameter(NodeName(proto_) + "_constant", value))[0];
}

Edge NodeImport::Scalar(double value, DType dtype) {
  return Constant(Tensor(Shape(), std::vector{value}).As(dtype));
}

Edge NodeImport::Vector(const Ints& values) {
  return Constant(Tensor({static_cast<int64_t>(values.size())}, values));
}

std::vector<Value> NodeImport::EmitGraph(const GraphProto& graph,
                                         const std::vector<Value>& inputs) {
  return graph_.AddSubgraph(graph, inputs);
}

int NodeImport::emitted_count() const { return graph_.draft.size(); }

bool NodeImport::IsRead(const std::string& name) const { return graph_.IsRead(name); }

Edge NodeImport::EmitOnnx(const std::string& op_type, const Edges& inputs,
                          std::map<std::string, Attribute> attributes) {
  NodeProto proto{op_type, NodeName(proto_), {}, {""}, std::move(attributes)};
  NodeImport other(graph_, proto);
  for (const Edge edge : inputs) {
    proto.inputs.push_back(edge != Edge() ? producer(edge).name : "");
    other.inputs_.emplace_back(edge);
  }
  other.Translate();
  return std::get<Edge>(other.outputs_.at(0));
}

Edge NodeImport::Delegate(const std::string& op_type, const Edges& inputs) {
  std::map<std::string, Attribute> rest;
  for (const auto& attribute : proto_.attributes) {
    if (read_.insert(attribute.first).second) rest.insert(attribute);
  }
  return EmitOnnx(op_type, inputs, std::move(rest));
}

Edge NodeImport::TransposedConstant(Edge matrix) {
  const auto [entry, is_new] = graph_.transposes.emplace(matrix, Edge());
  if (is_new) {
    const Tensor value =
        Evaluate(Node::Call("transpose", "", {}), {graph_.draft.Compute(matrix)})[0];
    entry->second = graph_.draft.Add(Node::Parameter(producer(matrix).name, value))[0];
  }
  return entry->second;
}

bool NodeImport::needs_output(int index) const {
  // A node that nothing reads is not translated, so a sole output is needed.
  return index < num_outputs() && (num_outputs() == 1 || graph_.IsRead(proto_.outputs[index]));
}

void NodeImport::Return(const std::string& op, Edges inputs, const AttrTexts& attrs) {
  for (const Edge output : EmitAll(op, std::move(inputs), attrs)) SetOutput(output.index, output);
}

void NodeImport::Translate() {
  const auto found = Table().find(QualifiedName(proto_));
  if (found == Table().end())
    Fail(ErrorKind::kUnsupported, "the operator {} is not supported", QualifiedName(proto_));
  TranslateInFloat64(found->second);
  for (const auto& [name, value] : proto_.attributes) {
    // Names that begin so are the notes of other tools.
    if (read_.count(name) == 0 && name.rfind("__", 0) != 0) {
      Fail(ErrorKind::kUnsupported, "the attribute '{}' is not supported", name);
    }
  }
}

Translation Direct(const std::string& op, const AttrTexts& attrs) {
  return [op, attrs](NodeImport& node) { node.Return(op, node.inputs(), attrs); };
}

DType ComputedType(int64_t element_type) {
  const std::optional<DType> dtype = DTypeOfElementType(element_type);
  if (!dtype)
    Fail(ErrorKind::kUnsupported, "the element type of number {} is not supported", element_type);
  return IsNarrowFloat(*dtype) ? DType::kFloat32 : *dtype;
}

std::string QualifiedName(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

}  // namespace requant::onnx

std::vector<std::string> requant::ListOnnxOperators() {
  std::vector<std::string> names;
  names.reserve(onnx::Translations().size());
  for (const auto& [name, translation] : onnx::Translations()) names.push_back(name);
  return names;
}
