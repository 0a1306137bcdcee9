#pragma once

// What an ONNX file says, as plain data, so that only its reader and writer see protobuf.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "requant/model.h"
#include "requant/tensor.h"

namespace requant::onnx {

struct GraphProto;

using Attribute =
    std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, std::shared_ptr<const GraphProto>>;

struct NodeProto {
  std::string op_type;
  std::string name;
  std::vector<std::string> inputs;  ///< "" stands for an optional one that is left out.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes = {};
  std::string domain = {};  ///< Empty for ONNX's own operators.
};

struct ValueInfo {
  std::string name;
  std::optional<DType> dtype = {};
  std::optional<Shape> shape = {};           ///< May hold Shape::kOpen.
  std::vector<std::string> axis_names = {};  ///< None, or a name or "" for each axis.
};

struct GraphProto {
  std::string name;
  std::vector<NodeProto> nodes;
  std::vector<NamedTensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_infos = {};  ///< Of the tensors between nodes.
};

struct ModelProto {
  GraphProto graph;
  std::map<std::string, int64_t> opsets;  ///< By domain.
  Metadata metadata = {};
  int64_t ir_version = 8;
};

/// The key in metadata_props of Metadata::equalized_nodes, one a line.
inline constexpr const char* kEqualizedProperty = "requant.equalized_nodes";

/// A node with this attribute takes the listed inputs, which are uint8 initializers, as uint4.
inline constexpr const char* kUint4InputsNote = "__uint4__";

/// These are computed as float32.
inline bool IsNarrowFloat(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBfloat16;
}

/// ONNX's number for an element type, and back.
int32_t ElementType(DType dtype);
std::optional<DType> DTypeOfElementType(int64_t element_type);

}  // namespace requant::onnx
