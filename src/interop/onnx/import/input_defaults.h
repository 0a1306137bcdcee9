#pragma once

#include <map>
#include <string>

#include "interop/onnx/file/proto.h"
#include "requant/plugin/graph.h"

namespace requant::onnx {

/// Removes and returns the initializers that are only the defaults of inputs. One stays a constant,
/// unless `requested` names it, if its reader needs one or if the file lists its weights as inputs.
Feed TakeInputDefaults(ModelProto& model, const std::map<std::string, Shape>& requested);

/// Follows the constants that a file also lists as inputs, so that a written file can list them
/// again.
class ListedParameters {
 public:
  /// After TakeInputDefaults.
  explicit ListedParameters(const ModelProto& model);

  /// For Metadata::listed_parameters: those that the graph reads as they are, or transposed. One
  /// that has gone into an attribute or another constant is left out.
  std::map<std::string, bool> KeptIn(const Graph& graph) const;

 private:
  struct Listed {
    Shape shape;  ///< As the graph should hold it.
    bool is_transposed = false;
    /// Only of what an Add reads, which may be summed with a bias.
    Tensor value;
  };

  std::map<std::string, Listed> listed_;
};

}  // namespace requant::onnx
