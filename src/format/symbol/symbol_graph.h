#pragma once

// Between symbols and graphs. Errors here leave naming the file to the caller.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/symbol/cut_symbol.h"
#include "format/symbol/symbol.h"
#include "requant/plugin/graph.h"

namespace requant::mxnet {

/// What inference needs of a symbol. A variable has the type and shape that it declares and its
/// kInputMark, if any. Unless Gluon has marked it, only the parameter file tells if it is a
/// parameter.
struct ImportedSymbol {
  std::vector<Node> nodes;
  std::vector<Output> outputs;
  std::set<std::string> int8_nodes;  ///< As in Symbol.
};

ImportedSymbol ImportSymbol(Symbol symbol, const Ends& ends = {});

struct ExportedGraph {
  Symbol symbol;  ///< Its stamp, if it needs one, still lacks the checksum.
  std::vector<NamedTensor> arrays;
};

ExportedGraph ExportGraph(const Graph& graph);
SymbolNode ExportVariable(const Node& node);

/// Whether a node reads or writes codes, or is otherwise beyond stock MXNet.
bool IsQuantizedOrOurs(const Node& node);

}  // namespace requant::mxnet
