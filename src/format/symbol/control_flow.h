#pragma once

// What the attributes of MXNet's _foreach, _while_loop and _cond say about their subgraphs.

#include <cstdint>
#include <vector>

#include "format/symbol/symbol.h"

namespace requant::mxnet {

using Places = std::vector<size_t>;

/// The node takes its data, then its first states, then all else that its body reads. The body's
/// heads are one step's results, and then the next states.
struct ForeachPorts {
  explicit ForeachPorts(const SymbolNode& node);

  size_t data_count;
  size_t state_count;
  Places variables;  ///< For each input, its place among the body's variables.
};

/// The subgraphs are the condition and a body like that of a _foreach.
struct WhilePorts {
  explicit WhilePorts(const SymbolNode& node);

  /// For each variable of a subgraph, the node's input.
  Places condition_inputs;
  Places body_inputs;
  Places states;  ///< Places among the body's variables.
  int64_t most_steps = 0;
};

/// For each variable of the condition and of the two branches, the node's input.
std::vector<Places> CondPorts(const SymbolNode& node);

}  // namespace requant::mxnet
