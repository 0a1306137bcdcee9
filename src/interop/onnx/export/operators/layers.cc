// Convolutions, matrix products and embeddings.

#include <algorithm>
#include <numeric>

#include "graph/forward.h"
#include "interop/onnx/export/operators/window.h"

namespace requant::onnx {
namespace {

Values Convolution(Translation& t) {
  Attributes attributes = WindowOf(t).ToAttributes();
  attributes["group"] = t.Int("num_group");
  return {t.Emit("Conv", t.inputs(), attributes)};
}

Values Deconvolution(Translation& t) {
  Window window = WindowOf(t);
  const Ints target = t.Tuple("target_shape");
  const bool has_target = std::any_of(target.begin(), target.end(), [](auto n) { return n != 0; });
  // Extra outputs first take the place of padding, since runtimes allow fewer than a stride.
  Ints extra = PerAxis(t, "adj", 0);
  for (size_t axis = 0; axis < extra.size() && !has_target; ++axis) {
    const int64_t unpadded = std::min(extra[axis], window.after[axis]);
    window.after[axis] -= unpadded;
    extra[axis] -= unpadded;
  }
  Attributes attributes = window.ToAttributes();
  attributes["group"] = t.Int("num_group");
  if (has_target) {
    attributes.erase("pads");
    attributes["output_shape"] = target;
  }
  if (!has_target || t.Has("auto_pad")) attributes["output_padding"] = extra;
  return {t.Emit("ConvTranspose", t.inputs(), attributes)};
}

/// Of an input's last two axes. Runtimes pack a constant only if it is stored as they read it.
Value Transposed(Translation& t, int input) {
  const int rank = t.rank(input);
  if (const Tensor matrix = t.constant(input); matrix.has_data() && rank == 2) {
    return t.Constant(Evaluate(Node::Call("transpose", t.node.name, {}), {matrix})[0]);
  }
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank >= 2) std::swap(order[rank - 2], order[rank - 1]);
  return t.Transpose(t.input(input), order);
}

Values FullyConnected(Translation& t) {
  Values inputs = t.inputs();
  const bool is_matrix = t.known_shape(0) && t.rank(0) == 2;
  if (is_matrix || t.Flag("flatten")) {
    if (!is_matrix) inputs[0] = t.Emit("Flatten", {inputs[0]});
    return {t.Emit("Gemm", inputs, {{"transB", int64_t{1}}})};
  }
  const Value product = t.Emit("MatMul", {inputs[0], Transposed(t, 1)});
  return {inputs.size() > 2 ? t.Emit("Add", {product, inputs[2]}) : product};
}

Values BatchDot(Translation& t) {
  return {t.Emit("MatMul", {t.Flag("transpose_a") ? Transposed(t, 0) : t.input(0),
                            t.Flag("transpose_b") ? Transposed(t, 1) : t.input(1)})};
}

Values Embedding(Translation& t) {
  const auto last_row = static_cast<double>(t.Int("input_dim") - 1);
  const Value rows = t.Emit("Clip", {t.InputAs(0, DType::kInt64), t.Scalar(0, DType::kInt64),
                                     t.Scalar(last_row, DType::kInt64)});
  return {t.Emit("Gather", {t.input(1), rows})};
}

Values DivideBySqrtDim(Translation& t) {
  const Value width = t.Cast(t.Extent(t.input(0), -1), DType::kFloat32);
  return {t.Emit("Div", {t.input(0), t.Emit("Sqrt", {width})})};
}

}  // namespace

REQUANT_EXPORT({"Convolution", Convolution}, {"Deconvolution", Deconvolution},
               {"FullyConnected", FullyConnected}, {"batch_dot", BatchDot},
               {"_contrib_div_sqrt_dim", DivideBySqrtDim}, {"_requant_matmul", SameAs("MatMul")},
               {"Embedding", Embedding});

}  // namespace requant::onnx
