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
  /// New arguments: models as ToBytes writes them, by the name of their variables.
  std::map<std::string, std::string> models;
};

/// Replaces each part by one node, whose last input holds its int8 model.
Reply QuantizeParts(const Request& request);

/// For requant.mxnet.calibrate: the float model of all parts, and a symbol that gives its inputs.
Reply ExposeParts(const Request& request);

}  // namespace requant::mxnet
