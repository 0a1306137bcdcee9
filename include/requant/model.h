#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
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

/// What will run a quantized model.
enum class Target {
  kRequant,  ///< This library, which runs everything.
  kMxnet,    ///< Stock MXNet 1.9.1.
  kOnnx,     ///< ONNX Runtime and OpenVINO, with their integer kernels.
};

/// What a model knows beside its graph. Quantizing and saving keep it, and it changes no result.
struct Metadata {
  /// ONNX's metadata_props, from which programs read their settings.
  std::map<std::string, std::string> properties;
  std::string doc_string;
  std::string domain;
  int64_t version = 0;
  std::string graph_name;
  std::string graph_doc_string;
  /// These two go by the names of inputs and outputs.
  std::map<std::string, std::string> tensor_doc_strings;
  /// Where the source has float16 or bfloat16, for which a run takes and gives float32.
  std::map<std::string, DType> narrow_types;
  /// The parameters that the source also lists as inputs, and whether the graph has each
  /// transposed.
  std::map<std::string, bool> listed_parameters;

  /// What it was quantized for, if that is known. Save writes the form that this target reads.
  std::optional<Target> target;
  /// The nodes whose channels quantizing has scaled, so that they are not the float model's.
  std::set<std::string> equalized_nodes;

  /// For each operator of an ONNX file that was read, the nodes that it became. No file keeps this.
  std::map<std::string, std::set<std::string>> onnx_operators;
};

/// A network and its parameters, float or quantized. It is immutable and cheap to copy.
class Model {
 public:
  explicit Model(Graph graph);
  Model(Graph graph, Metadata metadata);

  /// Those that a run must be given.
  std::vector<TensorInfo> inputs() const;
  /// Those that have a default value.
  std::vector<TensorInfo> optional_inputs() const;
  /// Shapes are known when those of all inputs are.
  std::vector<TensorInfo> outputs() const;

  /// See requant/plugin/graph.h, which is tied to one version of the library.
  const Graph& graph() const { return *graph_; }
  const Metadata& metadata() const { return *metadata_; }

 private:
  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<const Metadata> metadata_;
};

struct LoadOptions {
  /// The parameter file. By default it is looked for beside the symbol file.
  std::string params;
  /// Shapes of inputs, in place of those that the file declares. A variable named here is an input
  /// even where it feeds a layer's weight. If the file has a value for it, that is its default.
  std::map<std::string, Shape> shapes;
  /// Accepts a symbol file without a parameter file. Such a model can be inspected, but not run.
  bool allow_missing_params = false;
  /// Tensors or nodes at which the graph is cut, in place of the outputs that the file names.
  std::vector<std::string> outputs = {};
};

/// Reads `x-symbol.json`, a checkpoint prefix or `x.onnx`.
Model Load(const std::string& path, const LoadOptions& options = {});

/// Writes `x-symbol.json` and `x-0000.params`, or `x.onnx`, whole or not at all. Then reads the
/// model back, and throws if its results differ: see SaveAndCheck. Returns the files' paths.
std::vector<std::string> Save(const Model& model, const std::string& path);

/// Throws what Save would for this path's ending or folder, so that long work need not come first.
void CheckSavePath(const std::string& path);

}  // namespace requant
