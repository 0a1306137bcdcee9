#pragma once

// The operators that MXNet gets.

#include <functional>
#include <string>
#include <vector>

#include "requant/plugin/op.h"

namespace requant::mxnet {

/// Runs one part of a symbol in int8.
constexpr const char* kPartOperator = "_requant_part";

struct Operator {
  std::string name;  ///< In MXNet.
  const Op* op;      ///< Null for kPartOperator.
};

/// kPartOperator, and the quantized operators.
std::vector<Operator> OperatorsForMxnet();

/// Gives new tensors for the inputs of one node.
using Forward = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

Forward ForwardOf(const Operator& op, const Attrs& attrs);

int ParseThreads(const std::string& text);

}  // namespace requant::mxnet
