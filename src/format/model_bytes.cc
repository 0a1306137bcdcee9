// A model as one string: a header, the graph in MessagePack, and then the parameters' elements.

#include <cstring>
#include <nlohmann/json.hpp>

#include "core/dtype.h"
#include "format/file/json_limits.h"
#include "format/file/limits.h"
#include "format/model_notes.h"
#include "format/params/params.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "requant/shards.h"

namespace requant {
namespace {

using Json = nlohmann::json;

struct Header {
  std::array<char, 8> magic = {"requant"};
  uint32_t version = 1;
  uint32_t crc32_of_rest = 0;
};

[[noreturn]] void FailAsDamaged() {
  Fail(ErrorKind::kInvalidFile,
       "the stored model is damaged, or is none of requant's. Make it again");
}

Json Describe(const std::optional<Shape>& shape) {
  return shape ? Json(std::vector(shape->begin(), shape->end())) : Json();
}

std::optional<Shape> ShapeFrom(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return Shape(json.get<std::vector<int64_t>>());
}

Json Describe(const Node& node) {
  Json json{{"name", node.name}, {"attrs", node.attrs}, {"inputs", Json::array()}};
  for (const Edge input : node.inputs) json["inputs"].push_back({input.node, input.index});
  if (node.op != nullptr) {
    json["op"] = node.op->name;
    return json;
  }
  if (node.dtype) json["dtype"] = ToString(*node.dtype);
  json["shape"] = Describe(node.shape);
  json["axis_names"] = node.axis_names;
  json["is_parameter"] = node.is_parameter;
  json["has_value"] = node.is_constant();
  if (node.default_value.has_data()) json["default_shape"] = Describe(node.default_value.shape());
  return json;
}

/// Without data, unless the node is a parameter or an input with a default.
const Tensor& ElementsOf(const Node& node) {
  return node.is_constant() ? node.value : node.default_value;
}

Tensor TakeElements(std::optional<DType> dtype, const std::optional<Shape>& shape,
                    std::string_view& elements) {
  if (!dtype || !shape || Tensor::View(nullptr, *dtype, *shape).bytes() > elements.size())
    FailAsDamaged();
  Tensor tensor(*dtype, *shape);
  elements.remove_prefix(elements.copy(static_cast<char*>(tensor.raw()), tensor.bytes()));
  return tensor;
}

/// A variable takes its elements from the start of `elements`.
Node NodeFrom(const Json& json, std::string_view& elements) {
  if (json.contains("op")) {
    Node node = Node::Call(json.at("op"), json.at("name"), json.at("attrs"));
    for (const Json& input : json.at("inputs")) node.inputs.push_back({input.at(0), input.at(1)});
    return node;
  }
  Node node = Node::Input(json.at("name"), DTypeFromName(json.value("dtype", "")),
                          ShapeFrom(json.at("shape")));
  json.at("attrs").get_to(node.attrs);
  json.at("axis_names").get_to(node.axis_names);
  node.is_parameter = json.at("is_parameter");
  if (json.at("has_value")) {
    if (!node.is_parameter) FailAsDamaged();
    node.value = TakeElements(node.dtype, node.shape, elements);
  } else if (json.contains("default_shape")) {
    if (node.is_parameter) FailAsDamaged();
    node.default_value = TakeElements(node.dtype, ShapeFrom(json.at("default_shape")), elements);
  }
  return node;
}

/// Bytes without notes have the target as a number, in an attribute of the inputs.
void TakeTargetFromInputs(Graph& graph, Metadata& metadata) {
  for (Node& node : graph.nodes) {
    const auto mark = node.attrs.extract("__requant_target__");
    for (const Target target : {Target::kRequant, Target::kMxnet, Target::kOnnx}) {
      if (mark && mark.mapped() == std::to_string(static_cast<int>(target)))
        metadata.target = target;
    }
  }
}

/// The parser of MessagePack recurses, so a first pass stops it before the stack runs out. No float
/// is ever written, and one could not be converted to an index.
struct SoundnessCheck : nlohmann::detail::json_sax_acceptor<Json> {
  bool start_object(size_t /*size*/) { return ++depth <= kDeepestJson; }
  bool start_array(size_t /*size*/) { return ++depth <= kDeepestJson; }
  bool end_object() { return depth-- > 0; }
  bool end_array() { return depth-- > 0; }
  static bool number_float(double /*value*/, const std::string& /*text*/) { return false; }

  int depth = 0;
};

/// Takes a value from the start of `bytes`.
template <class T>
T Take(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) FailAsDamaged();
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  bytes.remove_prefix(sizeof(T));
  return value;
}

}  // namespace

std::string ToBytes(const Model& model) {
  Json json;
  size_t element_bytes = 0;
  for (const Node& node : model.graph().nodes) {
    json["nodes"].push_back(Describe(node));
    if (ElementsOf(node).has_data()) element_bytes += ElementsOf(node).bytes();
  }
  for (const auto& [name, edge, shape, axis_names] : model.graph().outputs) {
    json["outputs"].push_back({name, edge.node, edge.index, Describe(shape), axis_names});
  }
  json["notes"] = NotesOf({}, model.metadata());
  std::string description;
  Json::to_msgpack(json, description);
  const uint64_t length = description.size();

  Header header;
  std::string bytes(sizeof(header), '\0');
  bytes.reserve(sizeof(header) + sizeof(length) + length + element_bytes);
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(description);
  for (const Node& node : model.graph().nodes) {
    const Tensor& value = ElementsOf(node);
    if (value.has_data()) bytes.append(static_cast<char*>(value.raw()), value.bytes());
  }
  header.crc32_of_rest = mxnet::Crc32(std::string_view(bytes).substr(sizeof(header)));
  std::memcpy(bytes.data(), &header, sizeof(header));
  return bytes;
}

Model ModelFromBytes(std::string_view bytes) try {
  const auto header = Take<Header>(bytes);
  if (header.magic != Header().magic) FailAsDamaged();
  if (header.version != Header().version) {
    Fail(ErrorKind::kUnsupported,
         "the stored model has format version {}, but this requant reads {}. Update requant",
         header.version, Header().version);
  }
  if (header.crc32_of_rest != mxnet::Crc32(bytes)) FailAsDamaged();
  const auto length = Take<uint64_t>(bytes);
  if (length > bytes.size()) FailAsDamaged();
  const std::string_view description = bytes.substr(0, length);
  SoundnessCheck check;
  if (!Json::sax_parse(description, &check, Json::input_format_t::msgpack)) FailAsDamaged();
  const Json json = Json::from_msgpack(description);
  bytes.remove_prefix(length);

  GraphBuilder builder;
  TensorCount tensor_count;
  for (const Json& node : json.at("nodes")) {
    tensor_count.Add(builder.producer(builder.Add(NodeFrom(node, bytes))).num_outputs);
  }
  std::vector<Output> outputs;
  for (const Json& output : json.at("outputs")) {
    outputs.push_back(
        {output.at(0), {output.at(1), output.at(2)}, ShapeFrom(output.at(3)), output.at(4)});
  }
  Graph graph = std::move(builder).Finish(std::move(outputs));
  Metadata metadata = ApplyNotes(json.value("notes", ""), {}, graph);
  TakeTargetFromInputs(graph, metadata);
  return {std::move(graph), std::move(metadata)};
} catch (const Json::exception&) {
  FailAsDamaged();
}

}  // namespace requant
