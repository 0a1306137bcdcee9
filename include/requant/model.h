#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "requant/tensor.h"

namespace requant {

struct Graph;

/// An input or output of a model, as far as the model describes it.
struct TensorInfo {
  std::string name;
  std::optional<DType> dtype;
  std::optional<Shape> shape;  ///< May hold Shape::kOpen.
};

/// A network and its parameters, float or quantized. It is immutable and cheap to copy.
class Model {
 public:
  explicit Model(Graph graph);

  std::vector<TensorInfo> inputs() const;
  /// Shapes are known when those of all inputs are.
  std::vector<TensorInfo> outputs() const;

  /// See requant/plugin/graph.h, which is tied to one version of the library.
  const Graph& graph() const { return *graph_; }

 private:
  std::shared_ptr<const Graph> graph_;
};

struct LoadOptions {
  /// The parameter file. By default it is looked for beside the symbol file.
  std::string params;
  /// Shapes of inputs, in place of those that the file declares. A variable named here is an input
  /// even where it feeds a layer's weight, unless the parameter file holds it.
  std::map<std::string, Shape> shapes;
  /// Accepts a symbol file without a parameter file. Such a model can be inspected, but not run.
  bool allow_missing_params = false;
  /// Tensors or nodes at which the graph is cut, in place of the outputs that the file names.
  std::vector<std::string> outputs = {};
};

/// Reads `x-symbol.json`, a checkpoint prefix or `x.onnx`.
Model Load(const std::string& path, const LoadOptions& options = {});

/// Writes `x-symbol.json` and `x-0000.params`, or `x.onnx`, whole or not at all. Returns the files'
/// paths.
std::vector<std::string> Save(const Model& model, const std::string& path);

/// Throws what Save would for this path's ending or folder, so that long work need not come first.
void CheckSavePath(const std::string& path);

}  // namespace requant
