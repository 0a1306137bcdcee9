#include "interop/onnx/file/reader.h"

#include <google/protobuf/stubs/logging.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/dtype.h"
#include "core/memory.h"
#include "format/file/input_file.h"
#include "format/file/text.h"
#include "interop/onnx/file/external_data.h"
#include "interop/onnx/file/nibbles.h"
#include "interop/onnx/file/wire_limits.h"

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

Tensor TakeNibbles(pb::TensorProto proto, const std::string& model_path) {
  const Shape shape(proto.dims().begin(), proto.dims().end());
  const bool is_signed = proto.data_type() == kInt4Type;
  proto.clear_dims();
  proto.add_dims(shape.size() / 2 + shape.size() % 2);
  return WidenNibbles(TakeTensor(std::move(proto), DType::kUint8, model_path), shape, is_signed);
}

/// Adds the names that are read otherwise than as codes to dequantize. Only for those would it
/// matter whether their type has 4 bits or 8.
void AddTypedReads(const pb::GraphProto& graph, std::unordered_set<std::string>& names) {
  for (const pb::ValueInfoProto& output : graph.output()) names.insert(output.name());
  for (const pb::NodeProto& node : graph.node()) {
    if (node.op_type() == "DequantizeLinear" || node.op_type() == "GatherBlockQuantized") continue;
    names.insert(node.input().begin(), node.input().end());
    for (const pb::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) AddTypedReads(attribute.g(), names);
    }
  }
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

Metadata ReadMetadata(const pb::ModelProto& file) {
  Metadata metadata;
  for (const auto& entry : file.metadata_props()) metadata.properties[entry.key()] = entry.value();
  if (const auto equalized = metadata.properties.extract(kEqualizedProperty)) {
    std::istringstream lines(equalized.mapped());
    for (std::string name; std::getline(lines, name);) metadata.equalized_nodes.insert(name);
  }
  metadata.doc_string = file.doc_string();
  metadata.domain = file.domain();
  metadata.version = file.model_version();
  metadata.graph_name = file.graph().name();
  metadata.graph_doc_string = file.graph().doc_string();
  for (const auto* tensors : {&file.graph().input(), &file.graph().output()}) {
    for (const pb::ValueInfoProto& tensor : *tensors) {
      if (!tensor.doc_string().empty())
        metadata.tensor_doc_strings[tensor.name()] = tensor.doc_string();
      const DType dtype =
          DTypeOfElementType(tensor.type().tensor_type().elem_type()).value_or(DType::kFloat32);
      if (IsNarrowFloat(dtype)) metadata.narrow_types[tensor.name()] = dtype;
    }
  }
  return metadata;
}

/// Stands for an initializer that cannot be read, which is an error only if the model needs it.
NodeProto Unreadable(const std::string& name, const std::string& cause) {
  return {"Constant", "", {}, {name}, {{kUnreadableNote, cause}}};
}

struct Function {
  pb::FunctionProto* proto;
  std::map<std::string, pb::AttributeProto> defaults = {};
};

/// The model's graph, or one call of a function.
struct Scope {
  /// An attribute is read where it is used, but with the names of the place that wrote it.
  struct Handed {
    pb::AttributeProto* proto;
    const Scope* scope;
  };

  std::string prefix;  ///< Sets the call's own names apart.
  Function* function = nullptr;
  std::map<std::string, std::string> arguments = {};
  std::map<std::string, Handed> attributes = {};

  /// Follows a reference to the call's attribute. Nothing if that is left out.
  std::optional<Handed> Resolve(pb::AttributeProto& attribute) const {
    const std::string& name = attribute.ref_attr_name();
    if (name.empty()) return Handed{&attribute, this};
    if (const auto given = attributes.find(name); given != attributes.end()) return given->second;
    if (function == nullptr || function->defaults.count(name) == 0) return std::nullopt;
    return Handed{&function->defaults.at(name), this};
  }
};

/// Bounds what calls of functions make, since a few bytes can unfold into any number of nodes.
class Unfolding {
 public:
  void Enter(const std::string& function) {
    constexpr int kDeepest = 64;
    if (++depth_ > kDeepest) {
      Fail("the function '{}' calls itself, or calls nest more than {} deep", function, kDeepest);
    }
  }
  void Leave() { --depth_; }
  bool in_function() const { return depth_ > 0; }

  void CountNode() {
    constexpr int64_t kMost = 250'000;
    if (in_function() && ++nodes_ > kMost) {
      Fail(ErrorKind::kUnsupported,
           "its functions unfold into more than {} nodes, which is the limit", kMost);
    }
  }
  /// A name or an attribute.
  void CountEntry(size_t bytes) {
    constexpr size_t kMostBytes = size_t{64} << 20;
    constexpr size_t kOverhead = 64;
    if (in_function()) bytes_ += kOverhead + bytes;
    if (bytes_ > kMostBytes) {
      Fail(ErrorKind::kUnsupported,
           "its functions unfold into more than {} MiB of names and attributes, which is the limit",
           kMostBytes >> 20);
    }
  }

 private:
  int depth_ = 0;
  int64_t nodes_ = 0;
  size_t bytes_ = 0;
};

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path) {
    std::ifstream file(path, std::ios::binary);
    const google::protobuf::LogSilencer quiet;
    if (!SkimFile(path, *pb::ModelProto::descriptor()) || !file_.ParseFromIstream(&file) ||
        !file_.has_graph()) {
      const bool is_pointer = StartsWith(ReadStart(path, 32), "version https://git-lfs");
      Fail(is_pointer ? "it is a Git LFS pointer, not the model. Fetch that with `git lfs pull`"
                      : "it is no ONNX model, or is cut off or damaged. Copy it again");
    }
  }

  ModelProto Read() {
    ModelProto model;
    for (const auto& set : file_.opset_import()) model.opsets[Domain(set.domain())] = set.version();
    model.ir_version = file_.ir_version();
    model.metadata = ReadMetadata(file_);
    for (pb::FunctionProto& function : *file_.mutable_functions()) {
      AddFunction(function);
      for (const auto& set : function.opset_import()) {
        model.opsets.emplace(Domain(set.domain()), set.version());
      }
    }
    for (const pb::ValueInfoProto& input : file_.graph().input()) {
      if (const int rank = input.type().tensor_type().shape().dim_size(); rank > Shape::kMaxRank) {
        Fail(ErrorKind::kUnsupported, "the input '{}' has {} axes, and the limit is {}",
             input.name(), rank, Shape::kMaxRank);
      }
    }
    model.graph = ReadGraph(*file_.mutable_graph(), {});
    return model;
  }

 private:
  void AddFunction(pb::FunctionProto& proto) {
    Function function{&proto};
    for (const std::string& bytes : NewerField(proto.unknown_fields(), kFunctionDefaults)) {
      pb::AttributeProto fallback;
      if (!fallback.ParseFromString(bytes)) Fail("the function '{}' is damaged", proto.name());
      function.defaults.emplace(fallback.name(), fallback);
    }
    functions_.insert_or_assign({Domain(proto.domain()), proto.name(),
                                 NewerField(proto.unknown_fields(), kFunctionOverload)},
                                std::move(function));
  }

  std::string Name(const std::string& name, const Scope& scope) {
    const auto found = scope.arguments.find(name);
    std::string full = found != scope.arguments.end() ? found->second
                       : name.empty()                 ? name
                                                      : scope.prefix + name;
    unfolding_.CountEntry(full.size());
    return full;
  }

  /// Nothing if its type is not supported.
  std::optional<Tensor> ReadTensor(pb::TensorProto& proto) {
    if (const auto read = shared_.find(&proto); read != shared_.end()) return read->second;
    const std::optional<DType> dtype = DTypeOfElementType(proto.data_type());
    if (!dtype) return std::nullopt;
    const std::string name = proto.name();
    Tensor tensor = InFile(Format("tensor '{}'", name),
                           [&] { return TakeTensor(std::exchange(proto, {}), *dtype, path_); });
    proto.set_name(name);  // A function's body may be read again.
    // Any byte but 0 is true.
    if (tensor.dtype() == DType::kBool) {
      tensor = Tensor::View(tensor.raw(), DType::kUint8, tensor.shape()).As(DType::kBool);
    }
    if (IsNarrowFloat(tensor.dtype())) tensor = tensor.As(DType::kFloat32);
    if (unfolding_.in_function()) shared_[&proto] = tensor;
    return tensor;
  }

  Attribute ReadAttribute(pb::AttributeProto& proto, const Scope& scope) {
    // No translation takes a null graph, so the error comes with the node's name.
    std::shared_ptr<const GraphProto> unsupported;
    unfolding_.CountEntry(proto.s().size() +
                          sizeof(int64_t) * (proto.ints_size() + proto.floats_size()));
    for (const std::string& text : proto.strings()) unfolding_.CountEntry(text.size());
    switch (proto.type()) {
      case pb::AttributeProto::INT:
        return proto.i();
      case pb::AttributeProto::FLOAT:
        return proto.f();
      case pb::AttributeProto::STRING:
        return proto.s();
      case pb::AttributeProto::TENSOR:
        if (const std::optional<Tensor> tensor = ReadTensor(*proto.mutable_t())) return *tensor;
        return unsupported;
      case pb::AttributeProto::GRAPH:
        return std::make_shared<const GraphProto>(ReadGraph(*proto.mutable_g(), scope));
      case pb::AttributeProto::INTS:
        return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      case pb::AttributeProto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case pb::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      default:
        return unsupported;
    }
  }

  void ReadNode(pb::NodeProto& proto, const Scope& scope, std::vector<NodeProto>& nodes) {
    NodeProto node{
        proto.op_type(), proto.name().empty() ? "" : scope.prefix + proto.name(), {}, {}};
    node.domain = Domain(proto.domain());
    unfolding_.CountNode();
    unfolding_.CountEntry(node.op_type.size() + node.name.size() + node.domain.size() +
                          proto.unknown_fields().SpaceUsedExcludingSelfLong());
    for (const std::string& name : proto.input()) node.inputs.push_back(Name(name, scope));
    for (const std::string& name : proto.output()) node.outputs.push_back(Name(name, scope));
    std::map<std::string, Scope::Handed> attributes;
    for (pb::AttributeProto& attribute : *proto.mutable_attribute()) {
      unfolding_.CountEntry(attribute.name().size());
      if (const auto source = scope.Resolve(attribute)) attributes[attribute.name()] = *source;
    }
    const auto function = functions_.find(
        {node.domain, node.op_type, NewerField(proto.unknown_fields(), kNodeOverload)});
    if (function != functions_.end()) {
      return Inline(node, {CallPrefix(node), &function->second, {}, std::move(attributes)}, nodes);
    }
    for (const auto& [name, source] : attributes) {
      node.attributes[name] = ReadAttribute(*source.proto, *source.scope);
    }
    if (node.op_type == "GatherBlockQuantized" && !node.inputs.empty()) {
      node.attributes[kWidenedNote] = static_cast<int64_t>(widened_.count(node.inputs[0]));
    }
    nodes.push_back(std::move(node));
  }

  std::string CallPrefix(const NodeProto& call) {
    const std::string stem = call.name.empty() ? call.op_type : call.name;
    const int earlier = calls_[stem]++;
    return earlier == 0 ? stem + "/" : Format("{}#{}/", stem, earlier);
  }

  void Inline(const NodeProto& call, Scope scope, std::vector<NodeProto>& nodes) {
    pb::FunctionProto& function = *scope.function->proto;
    unfolding_.Enter(call.op_type);
    for (size_t i = 0; i < static_cast<size_t>(function.input_size()); ++i) {
      unfolding_.CountEntry(function.input()[i].size());
      scope.arguments[function.input()[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    }
    for (size_t i = 0; i < std::min<size_t>(function.output_size(), call.outputs.size()); ++i) {
      if (!call.outputs[i].empty()) scope.arguments[function.output()[i]] = call.outputs[i];
    }
    for (pb::NodeProto& node : *function.mutable_node()) ReadNode(node, scope, nodes);
    unfolding_.Leave();
  }

  /// Returns the names of those that cannot be read.
  std::unordered_set<std::string> ReadInitializers(pb::GraphProto& proto, const Scope& scope,
                                                   GraphProto& graph) {
    std::unordered_set<std::string> unreadable;
    const auto put_off = [&](const std::string& name, const std::string& cause) {
      unfolding_.CountNode();
      unreadable.insert(name);
      graph.nodes.push_back(Unreadable(name, cause));
    };
    std::unordered_set<std::string> typed_reads;
    for (pb::TensorProto& stored : *proto.mutable_initializer()) {
      const std::string name = Name(stored.name(), scope);
      const bool has_nibbles = stored.data_type() == kUint4Type || stored.data_type() == kInt4Type;
      if (has_nibbles && typed_reads.empty()) AddTypedReads(proto, typed_reads);
      if (has_nibbles && !unfolding_.in_function() && typed_reads.count(stored.name()) == 0) {
        graph.initializers.push_back({name, InFile(Format("tensor '{}'", name), [&] {
                                        return TakeNibbles(std::exchange(stored, {}), path_);
                                      })});
        widened_.insert(name);
        continue;
      }
      if (const std::optional<Tensor> tensor = ReadTensor(stored)) {
        graph.initializers.push_back({name, *tensor});
        continue;
      }
      put_off(name, Format("its element type, number {}, is not supported: use floats or integers "
                           "of 8 to 64 bits, or dequantize those of 4",
                           stored.data_type()));
    }
    for (const pb::SparseTensorProto& stored : proto.sparse_initializer()) {
      put_off(Name(stored.values().name(), scope),
              "sparse initializers are not supported. Save the model with dense ones");
    }
    return unreadable;
  }

  GraphProto ReadGraph(pb::GraphProto& proto, const Scope& scope) {
    // Calls can stack the subgraphs of several functions.
    CheckSubgraphDepth(open_graphs_++);
    GraphProto graph;
    graph.name = proto.name();
    unfolding_.CountEntry(sizeof graph + graph.name.size());
    const std::unordered_set<std::string> unreadable = ReadInitializers(proto, scope, graph);
    const auto read_info = [&](const pb::ValueInfoProto& info) {
      if (unfolding_.in_function()) unfolding_.CountEntry(info.SpaceUsedLong());
      return ReadValueInfo(info, Name(info.name(), scope));
    };
    for (const auto& info : proto.input()) {
      ValueInfo input = read_info(info);
      if (unreadable.count(input.name) + widened_.count(input.name) == 0)
        graph.inputs.push_back(std::move(input));
    }
    for (const auto& info : proto.output()) graph.outputs.push_back(read_info(info));
    for (const auto& info : proto.value_info()) graph.value_infos.push_back(read_info(info));
    for (pb::NodeProto& node : *proto.mutable_node()) ReadNode(node, scope, graph.nodes);
    --open_graphs_;
    return graph;
  }

  const std::string& path_;
  pb::ModelProto file_;
  /// By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::vector<std::string>>, Function> functions_;
  /// The tensors in functions, which all calls share.
  std::unordered_map<const pb::TensorProto*, Tensor> shared_;
  /// The initializers that have 4 bits in the file.
  std::unordered_set<std::string> widened_;
  std::map<std::string, int> calls_;
  Unfolding unfolding_;
  int open_graphs_ = 0;
};

}  // namespace

ModelProto ReadModel(const std::string& path) { return Reader(path).Read(); }

}  // namespace requant::onnx
