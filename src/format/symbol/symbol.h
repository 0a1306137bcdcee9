#pragma once

// What a symbol file says, as plain data. Errors here leave naming the file to the caller.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "requant/plugin/graph.h"

namespace requant::mxnet {

/// The latest version of Stamp, and of the operators that only stamped files hold.
constexpr int64_t kFormatVersion = 1;

constexpr const char* kNotesAttribute = "requant_notes";

/// Marks a variable as an input, even if nothing reads it or it feeds a layer's weight. An array
/// for it is its default.
constexpr const char* kInputMark = "__requant_input__";

struct Symbol;

struct SymbolNode {
  std::string op;
  std::string name;
  Attrs attrs;
  std::vector<Edge> inputs;  ///< Each names an earlier node.
  std::vector<Symbol> subgraphs = {};

  static constexpr const char* kVariable = "null";
  bool is_variable() const { return op == kVariable; }
};

/// The top-level key "requant". Stock MXNet refuses a file that has it, which is wanted: its uint8
/// has no zero point, so it would misread ours.
struct Stamp {
  std::vector<std::string> output_names;
  uint32_t params_crc32 = 0;
};

struct Symbol {
  std::vector<SymbolNode> nodes;
  std::vector<Edge> heads;
  /// major * 10000 + minor * 100 + patch. Files state it from 0.9 on.
  int64_t mxnet_version = 800;
  /// Whether 0 is a real extent, and () the shape of a scalar.
  bool numpy_shapes = false;
  std::optional<Stamp> stamp;
  /// Those of format/model_notes.h, as an attribute of the graph, which stock MXNet passes over.
  std::string notes;
  /// The nodes that stand here in float, but that the file runs in int8. No other has their names.
  std::set<std::string> int8_nodes;

  /// Returns the node's first output.
  Edge Add(SymbolNode node) {
    nodes.push_back(std::move(node));
    return {static_cast<int>(nodes.size()) - 1, 0};
  }
};

Symbol ParseSymbol(const std::string& text);
std::string SymbolText(const Symbol& symbol);
/// A string as SymbolText writes it.
std::string Quoted(const std::string& text);

}  // namespace requant::mxnet
