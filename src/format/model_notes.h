#pragma once

// What a model has that a symbol has no place for, as one JSON text: its metadata, the names of
// open extents, and the shapes that are declared for scalars and outputs.

#include <string>

#include "requant/model.h"
#include "requant/plugin/graph.h"

namespace requant {

/// ASCII, and empty if there is nothing to say.
std::string NotesOf(const Graph& graph, const Metadata& metadata);

/// Declares the shapes in `graph`, except where `options` ask for others, and returns the rest.
Metadata ApplyNotes(const std::string& text, const LoadOptions& options, Graph& graph);

}  // namespace requant
