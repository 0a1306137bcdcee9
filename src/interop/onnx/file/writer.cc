#include "interop/onnx/file/writer.h"

#include <onnx/onnx_pb.h>

#include <climits>
#include <filesystem>
#include <set>

#include "format/file/output_file.h"
#include "interop/onnx/file/nibbles.h"
#include "requant/inspect.h"
#include "requant/plugin/format.h"

namespace requant::onnx {
namespace {

namespace pb = ::onnx;

std::string_view BytesOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.raw()), tensor.bytes()};
}

/// The file beside a model that holds its large tensors.
class ExternalData {
 public:
  explicit ExternalData(const std::string& path)
      : file(path), location_(std::filesystem::path(path).filename()) {}

  void Append(std::string_view bytes, pb::TensorProto& out) {
    // So that a runtime can map each tensor into memory.
    constexpr size_t kPage = 4096;
    const size_t gap = (kPage - size_ % kPage) % kPage;
    file.Write(std::string(gap, '\0'));
    file.Write(bytes);
    const auto set = [&](const char* key, const std::string& value) {
      pb::StringStringEntryProto& entry = *out.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    set("location", location_);
    set("offset", std::to_string(size_ + gap));
    set("length", std::to_string(bytes.size()));
    out.set_data_location(pb::TensorProto::EXTERNAL);
    size_ += gap + bytes.size();
  }

  OutputFile file;

 private:
  std::string location_;
  size_t size_ = 0;
};

void Store(const Tensor& tensor, pb::TensorProto& out, ExternalData* external = nullptr) {
  // Shape inference cannot read lists of extents from another file.
  constexpr size_t kLeastExternalBytes = 1024;
  const Tensor plain = tensor.As(Layout::kRowMajor);
  out.set_data_type(ElementType(plain.dtype()));
  for (const int64_t extent : plain.shape()) out.add_dims(extent);
  if (external != nullptr && plain.bytes() >= kLeastExternalBytes) {
    external->Append(BytesOf(plain), out);
  } else {
    out.set_raw_data(std::string(BytesOf(plain)));
  }
}

void Store(const ValueInfo& value, pb::ValueInfoProto& out) {
  out.set_name(value.name);
  if (!value.dtype) return;
  pb::TypeProto::Tensor& type = *out.mutable_type()->mutable_tensor_type();
  type.set_elem_type(ElementType(*value.dtype));
  if (!value.shape) return;
  pb::TensorShapeProto& shape = *type.mutable_shape();
  for (int axis = 0; axis < value.shape->rank(); ++axis) {
    pb::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if ((*value.shape)[axis] != Shape::kOpen) {
      dimension.set_dim_value((*value.shape)[axis]);
    } else if (axis < static_cast<int>(value.axis_names.size()) &&
               !value.axis_names[axis].empty()) {
      dimension.set_dim_param(value.axis_names[axis]);
    }
  }
}

void Store(const GraphProto& graph, pb::GraphProto& out, ExternalData* external = nullptr);

/// A visitor of Attribute.
struct StoreAttribute {
  void operator()(int64_t value) const { As(pb::AttributeProto::INT).set_i(value); }
  void operator()(float value) const { As(pb::AttributeProto::FLOAT).set_f(value); }
  void operator()(const std::string& value) const { As(pb::AttributeProto::STRING).set_s(value); }
  void operator()(const Tensor& value) const {
    Store(value, *As(pb::AttributeProto::TENSOR).mutable_t());
  }
  void operator()(const std::vector<int64_t>& values) const {
    As(pb::AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<float>& values) const {
    As(pb::AttributeProto::FLOATS).mutable_floats()->Add(values.begin(), values.end());
  }
  void operator()(const std::vector<std::string>& values) const {
    As(pb::AttributeProto::STRINGS).mutable_strings()->Add(values.begin(), values.end());
  }
  void operator()(const std::shared_ptr<const GraphProto>& graph) const {
    Store(*graph, *As(pb::AttributeProto::GRAPH).mutable_g());
  }

  pb::AttributeProto& As(pb::AttributeProto::AttributeType type) const {
    out.set_type(type);
    return out;
  }

  pb::AttributeProto& out;
};

void Store(const NodeProto& node, pb::NodeProto& out) {
  out.set_op_type(node.op_type);
  out.set_name(node.name);
  if (!node.domain.empty()) out.set_domain(node.domain);
  for (const std::string& input : node.inputs) out.add_input(input);
  for (const std::string& output : node.outputs) out.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    if (name == kUint4InputsNote) continue;
    pb::AttributeProto& attribute = *out.add_attribute();
    attribute.set_name(name);
    std::visit(StoreAttribute{attribute}, value);
  }
}

void AddUint4Names(const GraphProto& graph, std::set<std::string>& names) {
  for (const NodeProto& node : graph.nodes) {
    for (const auto& [name, value] : node.attributes) {
      if (const auto* subgraph = std::get_if<std::shared_ptr<const GraphProto>>(&value)) {
        AddUint4Names(**subgraph, names);
      } else if (name == kUint4InputsNote) {
        for (const int64_t input : std::get<std::vector<int64_t>>(value)) {
          names.insert(node.inputs[input]);
        }
      }
    }
  }
}

void StoreAsUint4(const Tensor& codes, pb::TensorProto& out, ExternalData* external) {
  Store(PackCodes(codes.data<uint8_t>(), 1, codes.size(), 4), out, external);
  out.set_data_type(kUint4Type);
  out.clear_dims();
  for (const int64_t extent : codes.shape()) out.add_dims(extent);
}

void Store(const GraphProto& graph, pb::GraphProto& out, ExternalData* external) {
  std::set<std::string> uint4_names;
  if (!graph.initializers.empty()) AddUint4Names(graph, uint4_names);
  out.set_name(graph.name);
  for (const NodeProto& node : graph.nodes) Store(node, *out.add_node());
  for (const auto& [name, tensor] : graph.initializers) {
    pb::TensorProto& initializer = *out.add_initializer();
    initializer.set_name(name);
    uint4_names.count(name) > 0 ? StoreAsUint4(tensor, initializer, external)
                                : Store(tensor, initializer, external);
  }
  for (const ValueInfo& input : graph.inputs) Store(input, *out.add_input());
  for (const ValueInfo& output : graph.outputs) Store(output, *out.add_output());
}

/// After the graph.
void Store(const Metadata& metadata, pb::ModelProto& out) {
  std::map<std::string, std::string> properties = metadata.properties;
  for (const std::string& name : metadata.equalized_nodes)
    properties[kEqualizedProperty] += name + "\n";
  for (const auto& [key, value] : properties) {
    pb::StringStringEntryProto& entry = *out.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (!metadata.doc_string.empty()) out.set_doc_string(metadata.doc_string);
  if (!metadata.domain.empty()) out.set_domain(metadata.domain);
  if (metadata.version != 0) out.set_model_version(metadata.version);
  pb::GraphProto& graph = *out.mutable_graph();
  if (!metadata.graph_name.empty()) graph.set_name(metadata.graph_name);
  if (!metadata.graph_doc_string.empty()) graph.set_doc_string(metadata.graph_doc_string);
  for (auto* tensors : {graph.mutable_input(), graph.mutable_output()}) {
    for (pb::ValueInfoProto& tensor : *tensors) {
      const auto text = metadata.tensor_doc_strings.find(tensor.name());
      if (text != metadata.tensor_doc_strings.end()) tensor.set_doc_string(text->second);
    }
  }
}

}  // namespace

std::vector<std::string> WriteModel(const ModelProto& model, const std::string& path,
                                    size_t most_inline_bytes) {
  size_t bytes = 0;
  for (const NamedTensor& initializer : model.graph.initializers) {
    bytes += initializer.tensor.bytes();
  }
  const std::string data_path = path + ".data";
  std::optional<ExternalData> external;
  if (bytes > most_inline_bytes) external.emplace(data_path);

  pb::ModelProto out;
  out.set_ir_version(model.ir_version);
  out.set_producer_name("requant");
  out.set_producer_version(Version());
  for (const auto& [domain, version] : model.opsets) {
    pb::OperatorSetIdProto& opset = *out.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  Store(model.graph, *out.mutable_graph(), external ? &*external : nullptr);
  Store(model.metadata, out);
  if (out.ByteSizeLong() > INT_MAX) {
    Fail(ErrorKind::kUnsupported,
         "{}: the graph is past ONNX's 2 GB even without its weights. Save it as MXNet files",
         path);
  }

  OutputFile file(path);
  file.Write(out.SerializeAsString());
  if (!external) {
    OutputFile::Commit({&file});
    return {path};
  }
  OutputFile::Commit({&external->file, &file});
  return {path, data_path};
}

}  // namespace requant::onnx
