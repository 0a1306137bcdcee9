#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "format/checkpoint/checkpoint.h"
#include "requant/session.h"

namespace requant {

/// A session with what MXNet's predictor adds: inputs of fixed shapes that keep their values, and
/// outputs whose shapes are known before a run. Copies share the session.
class Predictor {
 public:
  using Shapes = std::map<std::string, Shape>;
  using Types = std::map<std::string, DType>;

  /// `types` are those in which the caller sets inputs, where that is not float32.
  Predictor(const mxnet::CheckpointBytes& bytes, const Shapes& shapes, const Types& types,
            const std::vector<std::string>& outputs);

  /// An input whose shape stays keeps its value.
  Predictor Reshaped(Shapes shapes) const;

  void SetInput(const std::string& name, const void* data, int64_t count);
  void Forward();
  /// Has data only after a forward, or `with_data`.
  const Tensor& Output(size_t index, bool with_data);

  /// Memory for the extents that were last asked for.
  std::vector<uint32_t> extents;

 private:
  struct Compiled;

  void Bind(const Feed& values);

  std::shared_ptr<const Compiled> compiled_;
  Shapes given_;
  Feed inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace requant
