#pragma once

// Matrix products between two activations. batch_dot and matmul differ only in how they pair their
// matrices, and share the float and quantized forwards.

#include "operator/common.h"

namespace requant {

/// Products of an m by k matrix with a k by n one.
struct Products {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  /// The axes that count matrices. Those of each side broadcast to the result's.
  Shape batch;
  Shape batch_a;
  Shape batch_b;
  Shape result;

  /// Of a node whose operator has a ProductRule.
  static Products Of(const Node& node, const Shape& a, const Shape& b);
  static Products Of(const OpCall& call) {
    return Of(call.node, call.in[0].shape(), call.in[1].shape());
  }

  int64_t count() const { return batch.size(); }
  /// Where the matrices of product `index` begin, in elements.
  int64_t OffsetOfA(int64_t index) const { return MatrixOf(index, batch_a) * m * k; }
  int64_t OffsetOfB(int64_t index) const { return MatrixOf(index, batch_b) * k * n; }

 private:
  int64_t MatrixOf(int64_t index, const Shape& side) const;
};

using ProductRule = Products (*)(const Node& node, const Shape& a, const Shape& b);

/// For Op::family: what every form of a product shares.
std::function<void(Op&)> MultipliesLike(const Op& float_op);

/// For Op::family: registers the quantized forms of a float product, under names made of `stem`.
std::function<void(Op&)> WithQuantizedProducts(const std::string& stem);

}  // namespace requant
