#pragma once

// What Symbol.optimize_for runs.

#include <string>

#include "partition.h"

namespace requant::mxnet {

struct Request {
  std::string symbol;
  Attrs options;
  Arrays args;
  Arrays aux;
};

struct Reply {
  Symbol symbol;
  /// New arguments, which are bytes, by the names of their variables.
  std::map<std::string, std::string> arrays;
};

/// Replaces each part by one node, which holds its int8 model.
Reply QuantizeParts(const Request& request);

/// For requant.mxnet.load_checkpoint. The one argument is a model as ToBytes writes it, and the
/// reply is a symbol that runs it.
Reply WrapModel(const Request& request);

/// For the rest of requant.mxnet. The array "requant_float_model" is the model of all parts, and
/// "requant_tensors" lists each of its tensors and that one's role, with a zero after each. The
/// heads are that model's inputs, then its outputs, and then the symbol's own.
Reply ExposeParts(const Request& request);

}  // namespace requant::mxnet
