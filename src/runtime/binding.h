#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "requant/plugin/op_attrs.h"

namespace requant {

/// Stands for all that binding knows of a tensor: its type, shape and layout, and its elements if
/// it has them. Tensors with the same stamp agree in all of these.
using TensorStamp = uint64_t;

/// What a node does with inputs of certain types, shapes, layouts and known values. It does not say
/// where they lie, so plans share it, and so do nodes that differ only in their names.
struct Binding {
  enum class Access : uint8_t {
    kDirect,
    kReordered,  ///< A step before this one must copy it into the other layout.
    kShapeOnly,
  };
  struct Result {
    TensorStamp stamp = 0;
    size_t bytes = 0;
    bool is_known = false;
  };

  /// Throws UnknownValue if the node's shapes depend on an input that has no data.
  Binding(const Node& node, const PreparedOp* prepared, std::vector<Tensor> inputs);
  /// Copies each input to the output at its place.
  Binding(std::vector<Tensor> inputs, std::vector<Tensor> outputs);

  /// As the step gets them. Those that are known before a run have data.
  std::vector<Tensor> in;
  std::vector<Tensor> out;
  std::vector<Access> access;   ///< For each of `in`.
  std::vector<Result> results;  ///< For each of `out`. The Binder sets the stamps.
  /// It has no `run` if all the outputs are known.
  Step step;
  /// The input whose memory the first output may take.
  std::optional<int> in_place;
  /// An estimate of the memory that it holds.
  size_t footprint = 0;
};

inline Tensor WithoutData(const Tensor& tensor, Layout layout) {
  return Tensor::View(nullptr, tensor.dtype(), tensor.shape(), layout);
}

/// Whether the types, shapes and layouts are equal.
inline bool AreAlike(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.layout() == b.layout() && a.shape() == b.shape();
}

/// Whether they are alike, and have either no elements or the same.
bool AreSame(const Tensor& a, const Tensor& b);

inline uint64_t MixHash(uint64_t hash, uint64_t value) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  hash = (hash ^ value) * kGoldenRatio;
  return hash ^ (hash >> 32);
}

/// Equal for tensors that are alike.
uint64_t HashOfForm(const Tensor& tensor);
/// Equal for tensors that are the same.
uint64_t HashOfValue(const Tensor& tensor);

}  // namespace requant
