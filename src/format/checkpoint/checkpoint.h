#pragma once

// A checkpoint is a symbol file and its parameter file.

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/symbol/symbol_graph.h"
#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant::mxnet {

/// By the names of their variables.
using ArraysByName = std::unordered_map<std::string, Tensor>;

Model ReadCheckpoint(const std::string& symbol_path, const LoadOptions& options);

/// The contents of the two files.
struct CheckpointBytes {
  std::string_view symbol;
  std::string_view params;
};

/// For the predict library, whose rules for outputs it follows. The shapes in `options` may name
/// any variable. They tell inputs from parameters and give loops their lengths, but the graph does
/// not keep them.
Graph ParseCheckpoint(const CheckpointBytes& bytes, LoadOptions options);

/// Whether an operator's input of this name takes a parameter.
bool IsWeightSlot(const std::string& input);

/// Throws for a name that a symbol file cannot hold.
void RequireWritableNames(const Graph& graph);

/// `export_graph` spells the graph for the model's target. Returns the paths of the symbol file and
/// the parameter file.
std::vector<std::string> SaveCheckpoint(const Model& model, const std::string& symbol_path,
                                        ExportedGraph (*export_graph)(const Graph&));

}  // namespace requant::mxnet
