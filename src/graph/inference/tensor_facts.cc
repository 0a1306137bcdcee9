#include "graph/inference/tensor_facts.h"

#include <algorithm>

#include "core/strided.h"
#include "graph/forward.h"

namespace requant {
namespace {

bool IsSmall(const TensorFacts& facts) {
  return facts.has_closed_shape() && IsWorthComputing(*facts.shape);
}

/// Whether an int64 tensor can stand for it.
bool IsSmallAndWhole(const TensorFacts& facts) {
  return IsSmall(facts) && (facts.dtype == DType::kInt64 || facts.dtype == DType::kInt32 ||
                            facts.dtype == DType::kBool);
}

/// With data if the elements are known. Nothing if not even the shape is.
std::optional<Tensor> AsTensor(const TensorFacts& facts) {
  if (facts.value.has_data()) return facts.value;
  if (!facts.has_closed_shape()) return std::nullopt;
  return Tensor::View(nullptr, facts.dtype, *facts.shape);
}

/// As int64, with open extents for those that are not known.
Tensor SymbolicElements(const TensorFacts& facts) {
  if (facts.value.has_data()) return facts.value.As(DType::kInt64);
  if (facts.partial_value.has_data()) return facts.partial_value;
  return {*facts.shape, std::vector(facts.shape->size(), kUnknownExtent)};
}

void SetSymbolicElements(TensorFacts& facts, const std::vector<int64_t>& elements) {
  const Tensor tensor(*facts.shape, elements);
  if (std::any_of(elements.begin(), elements.end(), IsOpen)) {
    facts.partial_value = tensor;
  } else {
    facts.value = tensor.As(facts.dtype);
  }
}

/// Runs the node, with the symbolic elements of its first `symbolic` inputs. None if another input
/// is not known.
std::vector<Tensor> TryToEvaluate(const Node& node, const std::vector<TensorFacts>& in,
                                  int symbolic) {
  std::vector<Tensor> arguments;
  for (int input = 0; input < static_cast<int>(in.size()); ++input) {
    if (input < symbolic && !IsSmallAndWhole(in[input])) return {};
    const std::optional<Tensor> argument =
        input < symbolic ? SymbolicElements(in[input]) : AsTensor(in[input]);
    if (!argument) return {};
    arguments.push_back(*argument);
  }
  return DecideOutputs(node, arguments) ? Evaluate(node, arguments) : std::vector<Tensor>();
}

/// Computes with 1 for each open element, and then opens the results that one of those reached.
void FollowElementwise(const Node& node, const std::vector<TensorFacts>& in, bool keeps_names,
                       TensorFacts& out) {
  if (!std::all_of(in.begin(), in.end(), IsSmallAndWhole)) return;
  std::vector<Tensor> arguments;
  for (const TensorFacts& input : in) {
    std::vector<int64_t> elements = SymbolicElements(input).ToVector<int64_t>();
    std::replace_if(elements.begin(), elements.end(), IsOpen, 1);
    arguments.push_back(Tensor(*input.shape, elements).As(input.dtype));
  }
  std::vector<int64_t> results = Evaluate(node, arguments)[0].ToVector<int64_t>();
  const Tensor spread(DType::kInt64, *out.shape);
  for (const TensorFacts& input : in) {
    Copy(SymbolicElements(input), spread);
    for (size_t i = 0; i < results.size(); ++i) {
      const int64_t element = spread.data<int64_t>()[i];
      if (IsOpen(element)) results[i] = keeps_names ? element : kUnknownExtent;
    }
  }
  SetSymbolicElements(out, results);
}

/// Models compute their shapes with such operators, so inference follows the elements that it knows
/// among others that it does not.
void FollowElements(const Node& node, const std::vector<TensorFacts>& in,
                    std::vector<TensorFacts>& out) {
  const OpKind kind = KindOf(node);
  if (kind == OpKind::kShape) {
    if (const std::optional<Shape>& shape = in[0].shape) {
      SetSymbolicElements(out[0], {shape->begin(), shape->end()});
    }
  } else if (kind == OpKind::kIdentity || kind == OpKind::kMove || kind == OpKind::kJoin) {
    const std::vector<Tensor> moved =
        TryToEvaluate(node, in, kind == OpKind::kMove ? 1 : static_cast<int>(in.size()));
    for (size_t index = 0; index < moved.size(); ++index) {
      SetSymbolicElements(out[index], moved[index].ToVector<int64_t>());
    }
  } else if (kind == OpKind::kCast || kind == OpKind::kElementwise) {
    const bool keeps_names = kind == OpKind::kCast && out[0].dtype != DType::kBool;
    FollowElementwise(node, in, keeps_names, out[0]);
  }
}

}  // namespace

bool IsWorthComputing(const Shape& shape) {
  constexpr int64_t kMostElements = 256;
  return shape.size() <= kMostElements;
}

void InferElements(const Node& node, const std::vector<TensorFacts>& in,
                   std::vector<TensorFacts>& out) {
  if (AttrOf<FCompute>(node) == nullptr || !std::all_of(out.begin(), out.end(), IsSmall)) return;
  const std::vector<Tensor> values = TryToEvaluate(node, in, 0);
  for (size_t index = 0; index < values.size(); ++index) out[index].value = values[index];
  if (values.empty() && std::all_of(out.begin(), out.end(), IsSmallAndWhole)) {
    FollowElements(node, in, out);
  }
}

}  // namespace requant
