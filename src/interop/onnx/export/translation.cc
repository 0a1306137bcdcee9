#include "interop/onnx/export/translation.h"

#include "format/file/text.h"
#include "interop/onnx/export/exporter.h"
#include "interop/onnx/export/operators/functions.h"
#include "requant/plugin/parameter.h"

namespace requant::onnx {
namespace {

std::map<std::string, Translator>& Translators() {
  static std::map<std::string, Translator> translators;
  return translators;
}

template <class T>
T Parsed(const Translation& t, const std::string& name) {
  T value;
  if (!ParseField(t.Text(name), value))
    Fail("{} is '{}', which has no ONNX form", name, t.Text(name));
  return value;
}

}  // namespace

Translation::Translation(Exporter& exporter, int id)
    : node(exporter.graph.nodes[id]), exporter_(exporter), id_(id) {}

Value Translation::input(int index) const { return exporter_.values[node.inputs[index]]; }
Values Translation::inputs() const { return exporter_.values.Gather(node.inputs); }
Value Translation::value(Edge edge) const { return exporter_.values[edge]; }
DType Translation::type(int input) const { return exporter_.types[node.inputs[input]]; }
DType Translation::output_type(int index) const { return exporter_.types[{id_, index}]; }
Tensor Translation::constant(int input) const { return graph().producer(node.inputs[input]).value; }
const Graph& Translation::graph() const { return exporter_.graph; }

std::optional<Shape> Translation::known_shape(int input) const {
  return WithoutNames(exporter_.facts[node.inputs[input]].shape);
}

Shape Translation::shape(int input) const {
  const std::optional<Shape> shape = known_shape(input);
  if (!shape) {
    Fail("its ONNX form depends on the rank of '{}', which is unknown. {}",
         graph().TensorName(node.inputs[input]), AskForShapes(graph()));
  }
  return *shape;
}

int64_t Translation::extent(int input, int axis) const {
  const Shape known = shape(input);
  if (axis >= known.rank() || known[axis] == Shape::kOpen) {
    Fail("its ONNX form depends on axis {} of '{}', whose shape is {}. {}", axis,
         graph().TensorName(node.inputs[input]), known, AskForShapes(graph()));
  }
  return known[axis];
}

std::string Translation::Text(const std::string& name) const {
  if (const auto given = node.attrs.find(name); given != node.attrs.end()) return given->second;
  constexpr std::string_view kMark = "default=";
  for (const OperatorAttribute& attribute : node.op->Info().attributes) {
    const size_t mark = attribute.type.find(kMark);
    if (attribute.name != name || mark == std::string::npos) continue;
    return std::string(Trimmed(std::string_view(attribute.type).substr(mark + kMark.size()), "'"));
  }
  Fail("it has no attribute '{}'", name);
}

int64_t Translation::Int(const std::string& name) const {
  const Ints values = Tuple(name);
  if (values.size() != 1) Fail("{} is '{}', but must be one integer", name, Text(name));
  return values[0];
}

double Translation::Double(const std::string& name) const {
  if (const std::optional<double> value = ParseNumber<double>(Text(name))) return *value;
  const std::vector<float> values = Floats(name);
  if (values.size() != 1) Fail("{} is '{}', but must be one number", name, Text(name));
  return values[0];
}

bool Translation::Flag(const std::string& name) const {
  return Parsed<std::optional<bool>>(*this, name).value_or(false);
}

Ints Translation::Tuple(const std::string& name) const {
  Ints values;
  for (const std::optional<int64_t> value : TupleWithNone(name)) {
    values.push_back(value.value_or(0));
  }
  return values;
}

OptionalInts Translation::TupleWithNone(const std::string& name) const {
  return Parsed<OptionalInts>(*this, name);
}

std::vector<float> Translation::Floats(const std::string& name) const {
  return Parsed<std::vector<float>>(*this, name);
}

Value Translation::Emit(const std::string& op, const Values& inputs, const Attributes& attributes) {
  return EmitMany(1, op, inputs, attributes)[0];
}

Values Translation::EmitMany(int outputs, const std::string& op, const Values& inputs,
                             const Attributes& attributes) {
  Values names(outputs);
  const size_t dot = op.rfind('.');
  const std::string domain = dot == std::string::npos ? "" : op.substr(0, dot);
  const std::string type = domain.empty() ? op : op.substr(dot + 1);
  for (Value& name : names) name = NewName(type);
  exporter_.nodes.push_back({type, names[0], inputs, names, attributes, domain});
  return names;
}

Value Translation::Constant(const Tensor& value) { return exporter_.Constant(node.name, value); }

Value Translation::List(const Ints& values) {
  return Constant(Tensor({static_cast<int64_t>(values.size())}, values));
}

Value Translation::Scalar(double value, DType dtype) {
  return Constant(Tensor({}, std::vector{value}).As(dtype));
}

Value Translation::Cast(const Value& value, DType dtype) {
  return Emit("Cast", {value}, {{"to", int64_t{ElementType(dtype)}}});
}

Value Translation::InputAs(int index, DType dtype) {
  return type(index) == dtype ? input(index) : Cast(input(index), dtype);
}

Value Translation::Extents(const Value& value, int64_t first, std::optional<int64_t> last) {
  const Value all = Emit("Shape", {value});
  return first == 0 && !last ? all : Slice(all, 0, first, last.value_or(INT64_MAX));
}

Value Translation::Extent(const Value& value, int64_t axis) {
  return Emit("Gather", {Extents(value), List({axis})});
}

Value Translation::Join(const Values& lists) {
  return lists.size() == 1 ? lists[0] : Emit("Concat", lists, {{"axis", int64_t{0}}});
}

Value Translation::Reshape(const Value& value, const Ints& extents) {
  return Emit("Reshape", {value, List(extents)});
}

Value Translation::Transpose(const Value& value, const Ints& order) {
  return Emit("Transpose", {value}, {{"perm", order}});
}

Value Translation::Unsqueeze(const Value& value, const Ints& axes) {
  return axes.empty() ? value : Emit("Unsqueeze", {value, List(axes)});
}

Value Translation::Squeeze(const Value& value, const Ints& axes) {
  return axes.empty() ? value : Emit("Squeeze", {value, List(axes)});
}

Value Translation::Slice(const Value& value, int64_t axis, int64_t begin, int64_t end) {
  return Emit("Slice", {value, List({begin}), List({end}), List({axis})});
}

Value Translation::Reduce(const std::string& op, const Value& value, const Ints& axes,
                          bool keep_axes) {
  Attributes attributes{{"keepdims", int64_t{keep_axes}}};
  if (axes.empty()) return Emit(op, {value}, attributes);
  if (op == "ReduceSum") return Emit(op, {value, List(axes)}, attributes);
  attributes["axes"] = axes;
  return Emit(op, {value}, attributes);
}

Value Translation::NewName(const std::string& stem) {
  return exporter_.NewName(node.name + "/" + stem);
}

Attribute Translation::Subgraph(const std::vector<ValueInfo>& inputs,
                                const std::function<std::vector<ValueInfo>()>& body) {
  std::vector<NodeProto> outer = std::exchange(exporter_.nodes, {});
  std::vector<ValueInfo> outputs = body();
  // A subgraph must make each of its outputs itself.
  for (ValueInfo& output : outputs) output.name = Emit("Identity", {output.name});
  GraphProto graph{
      NewName("graph"), std::exchange(exporter_.nodes, std::move(outer)), {}, inputs, outputs};
  DropUnused(graph);
  return std::make_shared<const GraphProto>(std::move(graph));
}

std::vector<ValueInfo> Translation::EmitSubgraph(int index, const Values& arguments) {
  const auto& subgraph = node.subgraphs[index];
  for (size_t place = 0; place < arguments.size(); ++place) {
    exporter_.values[subgraph.arguments[place]] = arguments[place];
  }
  exporter_.AddCalls(subgraph.nodes);
  std::vector<ValueInfo> results;
  results.reserve(subgraph.results.size());
  for (const Edge result : subgraph.results) results.push_back(Describe(result));
  return results;
}

ValueInfo Translation::Describe(Edge edge) const {
  return {value(edge), exporter_.types[edge], WithoutNames(exporter_.facts[edge].shape)};
}

Translator SameAs(const std::string& op, const Attributes& attributes) {
  return [=](Translation& t) { return t.EmitMany(t.node.num_outputs, op, t.inputs(), attributes); };
}

bool AddTranslators(std::initializer_list<std::pair<const char*, Translator>> translators) {
  for (const auto& [op, translator] : translators) Translators().emplace(op, translator);
  return true;
}

const Translator* TranslatorOf(const Node& node) {
  const auto found = Translators().find(node.op->name);
  return found != Translators().end() ? &found->second : FunctionTranslatorOf(node);
}

}  // namespace requant::onnx
