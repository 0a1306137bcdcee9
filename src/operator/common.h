#pragma once

// What most operators need: the headers, and the usual rules for shapes and types.

#include "core/dtype.h"
#include "core/memory.h"
#include "core/strided.h"
#include "graph/inference/node_inference.h"
#include "graph/inference/tensor_facts.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "requant/plugin/op_attrs.h"
#include "requant/plugin/parameter.h"

namespace requant {

/// Throws unless input `input` has one of the types.
void RequireType(const Node& node, const DTypes& in, int input, const DTypes& allowed);

/// All inputs and outputs are float32.
DTypes FloatTypes(const Node& node, const DTypes& in);
/// All inputs and outputs have one type.
DTypes SameTypes(const Node& node, const DTypes& in);
/// The output has the first input's shape.
Shapes FirstShape(const Node& node, InputShapes& in);

/// Counts a negative axis from the end, and throws for one that the shape lacks.
int ResolveAxis(int64_t axis, const Shape& shape);

/// The shape at which one value for each place on `axis` broadcasts against `data`.
Shape ChannelShape(const Shape& data, int axis);

/// Each element becomes `value`, converted to the tensor's type.
void Fill(const Tensor& tensor, double value);

/// "arg0", "arg1" and so on. Throws for an absurd count.
Names NumberedNames(const std::string& stem, int64_t count);

/// For FInPlace.
std::optional<int> FirstInput(const Node& node);
/// For FChannelsLast.
std::vector<int> DataInput(const Node& node);
/// For FInputUse.
FInputUse::Type OnInput(int input, InputUse use);
FInputUse::Type OnEveryInput(InputUse use);
/// For the attributes that are questions about a node: yes, or one other answer for all.
bool Always(const Node& node);
template <class Answer>
auto Constantly(const Answer& answer) {
  return [answer](const Node& /*node*/) { return answer; };
}
/// For Op::family.
std::function<void(Op&)> OfKind(OpKind kind);

/// Adds the nodes that an operator is shorthand for, reading `inputs`, and returns their result.
using SpellingRule =
    std::function<Edge(GraphBuilder&, const Node&, const std::vector<Edge>& inputs)>;
/// For Op::family: an operator with one output and no forward of its own.
std::function<void(Op&)> ShorthandFor(const SpellingRule& spell);

/// For FQuantizedOp: a node of `op` with the same attributes.
Node CallLike(const Node& node, const std::string& op);
/// For FFloatOp: a node of `op` with the same attributes, but for those of rounding.
FFloatOp::Type FloatOp(const std::string& op);
/// Likewise, followed by a ReLU.
FFloatOp::Type FloatOpWithRelu(const std::string& op);
/// For Op::family: makes the operator quantizable as `op`, and the float form of that. With `fits`,
/// only the nodes that it holds for have a quantized form.
std::function<void(Op&)> QuantizedAs(const std::string& op,
                                     QuantizeType type = QuantizeType::kSupport,
                                     bool (*fits)(const Node&) = nullptr);
/// Likewise, for the form with ranges by row.
std::function<void(Op&)> QuantizedByRowsAs(const std::string& op);

/// Hands out pieces of a step's scratch memory.
class ScratchPieces {
 public:
  explicit ScratchPieces(std::byte* scratch) : next_(scratch) {}

  /// What to request for a piece.
  template <class T>
  static size_t BytesFor(int64_t count) {
    return Aligned(count * sizeof(T));
  }
  template <class T>
  T* Take(int64_t count) {
    return reinterpret_cast<T*>(std::exchange(next_, next_ + BytesFor<T>(count)));
  }
  template <class T>
  Tensor TakeTensor(const Shape& shape, Layout layout = Layout::kRowMajor) {
    return Tensor::View(Take<T>(shape.size()), DTypeOf<T>(), shape, layout);
  }
  std::byte* rest() const { return next_; }

 private:
  std::byte* next_;
};

}  // namespace requant
