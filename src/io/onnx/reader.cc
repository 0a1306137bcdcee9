#include "io/onnx/reader.h"

#include <google/protobuf/stubs/logging.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <tuple>

#include "core/dtype.h"
#include "io/input_file.h"
#include "io/onnx/external_data.h"
#include "io/text.h"

namespace requant::onnx {
namespace {

namespace pb = ::onnx;

// Fields that ONNX added after the schema that we compile against.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

std::vector<std::string> NewerField(const google::protobuf::UnknownFieldSet& fields, int number) {
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

std::string Domain(const std::string& name) { return name == "ai.onnx" ? "" : name; }

/// Narrow types are stored in the low bytes of wider ones.
template <class Field>
Tensor FromField(const Field& values, DType dtype, const Shape& shape) {
  if (values.size() != shape.size()) Fail("it has {} elements, but is {}", values.size(), shape);
  Tensor tensor(dtype, shape);
  const size_t width = SizeOf(dtype);
  for (int i = 0; i < values.size(); ++i) {
    std::memcpy(static_cast<char*>(tensor.raw()) + i * width, &values[i], width);
  }
  return tensor;
}

/// Takes the elements out of `proto`, so that weights are in memory only once.
Tensor TakeTensor(pb::TensorProto proto, DType dtype, const std::string& model_path) {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.data_location() == pb::TensorProto::EXTERNAL) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    return ReadExternalTensor(model_path, entries, dtype, shape);
  }
  if (proto.has_raw_data()) {
    const auto bytes = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
    if (bytes->size() != shape.size() * SizeOf(dtype)) {
      Fail("it has {} bytes, but is {} {}", bytes->size(), dtype, shape);
    }
    return Tensor::View(bytes->data(), dtype, shape, Layout::kRowMajor, bytes);
  }
  if (dtype == DType::kFloat32) return FromField(proto.float_data(), dtype, shape);
  if (dtype == DType::kFloat64) return FromField(proto.double_data(), dtype, shape);
  if (dtype == DType::kInt64) return FromField(proto.int64_data(), dtype, shape);
  if (dtype == DType::kUint32 || dtype == DType::kUint64) {
    return FromField(proto.uint64_data(), dtype, shape);
  }
  return FromField(proto.int32_data(), dtype, shape);
}

ValueInfo ReadValueInfo(const pb::ValueInfoProto& proto, std::string name) {
  const auto& type = proto.type().tensor_type();
  ValueInfo info{std::move(name), DTypeOfElementType(type.elem_type())};
  if (!type.has_shape() || type.shape().dim_size() > Shape::kMaxRank) return info;
  info.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    const bool is_fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    info.shape->push_back(is_fixed ? dim.dim_value() : Shape::kOpen);
    info.axis_names.push_back(dim.dim_param());
  }
  if (!info.shape->has_open_extent()) info.axis_names.clear();
  return info;
}

/// The model's graph, or one call of a function.
struct Scope {
  std::string prefix;  ///< Sets the call's own names apart.
  std::map<std::string, std::string> arguments = {};
  std::map<std::string, Attribute> attributes = {};
  int depth = 0;

  std::string Name(const std::string& name) const {
    const auto found = arguments.find(name);
    return found != arguments.end() ? found->second : name.empty() ? name : prefix + name;
  }
};

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {
    std::ifstream file(path, std::ios::binary);
    const google::protobuf::LogSilencer quiet;
    if (!file_.ParseFromIstream(&file) || !file_.has_graph()) {
      const bool is_pointer = StartsWith(ReadStart(path, 32), "version https://git-lfs");
      Fail(is_pointer ? "it is a Git LFS pointer, not the model. Fetch that with `git lfs pull`"
                      : "it is no ONNX model, or is cut off or damaged. Copy it again");
    }
  }

  ModelProto Read() {
    ModelProto model;
    for (const auto& set : file_.opset_import()) model.opsets[Domain(set.domain())] = set.version();
    for (const auto& entry : file_.metadata_props()) model.metadata[entry.key()] = entry.value();
    for (pb::FunctionProto& function : *file_.mutable_functions()) {
      functions_[{Domain(function.domain()), function.name(),
                  NewerField(function.unknown_fields(), kFunctionOverload)}] = &function;
      for (const auto& set : function.opset_import()) {
        model.opsets.emplace(Domain(set.domain()), set.version());
      }
    }
    model.graph = ReadGraph(*file_.mutable_graph(), {});
    return model;
  }

 private:
  Tensor ReadTensor(pb::TensorProto& proto, const Scope& scope) const {
    Tensor tensor = InFile(Format("tensor '{}'", proto.name()), [&] {
      const std::optional<DType> dtype = DTypeOfElementType(proto.data_type());
      if (!dtype) {
        Fail(
            "its element type, number {}, is not supported: use floats or integers of 8 to 64 bits",
            proto.data_type());
      }
      // A function's body may be read again.
      return scope.depth > 0 ? TakeTensor(proto, *dtype, path_)
                             : TakeTensor(std::move(proto), *dtype, path_);
    });
    // Any byte but 0 is true.
    if (tensor.dtype() == DType::kBool) {
      return Tensor::View(tensor.raw(), DType::kUint8, tensor.shape()).As(DType::kBool);
    }
    return IsFloating(tensor.dtype()) ? tensor.As(DType::kFloat32) : tensor;
  }

  Attribute ReadAttribute(pb::AttributeProto& proto, const Scope& scope) {
    switch (proto.type()) {
      case pb::AttributeProto::INT:
        return proto.i();
      case pb::AttributeProto::FLOAT:
        return proto.f();
      case pb::AttributeProto::STRING:
        return proto.s();
      case pb::AttributeProto::TENSOR:
        return ReadTensor(*proto.mutable_t(), scope);
      case pb::AttributeProto::GRAPH:
        return std::make_shared<const GraphProto>(ReadGraph(*proto.mutable_g(), scope));
      case pb::AttributeProto::INTS:
        return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      case pb::AttributeProto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case pb::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      default:
        // No translation takes a null graph, so the error comes with the node's name.
        return std::shared_ptr<const GraphProto>();
    }
  }

  void ReadNode(pb::NodeProto& proto, const Scope& scope, std::vector<NodeProto>& nodes) {
    NodeProto node{
        proto.op_type(), proto.name().empty() ? "" : scope.prefix + proto.name(), {}, {}};
    node.domain = Domain(proto.domain());
    for (const std::string& name : proto.input()) node.inputs.push_back(scope.Name(name));
    for (const std::string& name : proto.output()) node.outputs.push_back(scope.Name(name));
    for (pb::AttributeProto& attribute : *proto.mutable_attribute()) {
      if (attribute.ref_attr_name().empty()) {
        node.attributes[attribute.name()] = ReadAttribute(attribute, scope);
      } else if (scope.attributes.count(attribute.ref_attr_name()) != 0) {
        node.attributes[attribute.name()] = scope.attributes.at(attribute.ref_attr_name());
      }
    }
    const auto function = functions_.find(
        {node.domain, node.op_type, NewerField(proto.unknown_fields(), kNodeOverload)});
    if (function == functions_.end()) return nodes.push_back(std::move(node));
    Inline(node, *function->second, scope.depth + 1, nodes);
  }

  void Inline(const NodeProto& call, pb::FunctionProto& function, int depth,
              std::vector<NodeProto>& nodes) {
    constexpr int kDeepest = 64;
    constexpr int64_t kMostNodes = 1 << 20;
    inlined_nodes_ += 1 + function.node_size();
    if (depth > kDeepest || inlined_nodes_ > kMostNodes) {
      Fail("the function '{}' calls itself, or unfolds into over a million nodes", call.op_type);
    }
    const std::string stem = call.name.empty() ? call.op_type : call.name;
    const int earlier = calls_[stem]++;
    Scope scope{
        earlier == 0 ? stem + "/" : Format("{}#{}/", stem, earlier), {}, call.attributes, depth};
    for (size_t i = 0; i < static_cast<size_t>(function.input_size()); ++i) {
      scope.arguments[function.input()[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    }
    for (size_t i = 0; i < std::min<size_t>(function.output_size(), call.outputs.size()); ++i) {
      if (!call.outputs[i].empty()) scope.arguments[function.output()[i]] = call.outputs[i];
    }
    for (const std::string& bytes : NewerField(function.unknown_fields(), kFunctionDefaults)) {
      pb::AttributeProto fallback;
      if (!fallback.ParseFromString(bytes)) Fail("the function '{}' is damaged", call.op_type);
      scope.attributes.emplace(fallback.name(), ReadAttribute(fallback, scope));
    }
    for (pb::NodeProto& node : *function.mutable_node()) ReadNode(node, scope, nodes);
  }

  GraphProto ReadGraph(pb::GraphProto& proto, const Scope& scope) {
    if (proto.sparse_initializer_size() > 0) {
      Fail("sparse initializers are not supported. Save the model with dense ones");
    }
    GraphProto graph;
    graph.name = proto.name();
    for (pb::TensorProto& tensor : *proto.mutable_initializer()) {
      std::string name = scope.Name(tensor.name());
      graph.initializers.push_back({std::move(name), ReadTensor(tensor, scope)});
    }
    const auto read_infos = [&](const auto& from, std::vector<ValueInfo>& to) {
      for (const auto& info : from) to.push_back(ReadValueInfo(info, scope.Name(info.name())));
    };
    read_infos(proto.input(), graph.inputs);
    read_infos(proto.output(), graph.outputs);
    read_infos(proto.value_info(), graph.value_infos);
    for (pb::NodeProto& node : *proto.mutable_node()) ReadNode(node, scope, graph.nodes);
    return graph;
  }

  const std::string& path_;
  pb::ModelProto file_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::vector<std::string>>, pb::FunctionProto*>
      functions_;
  std::map<std::string, int> calls_;
  int64_t inlined_nodes_ = 0;
};

}  // namespace

ModelProto ReadModel(const std::string& path) { return Reader(path).Read(); }

}  // namespace requant::onnx
