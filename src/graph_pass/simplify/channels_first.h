#pragma once

#include "requant/plugin/graph.h"

namespace requant {

/// Puts transposes around each convolution and pooling whose `layout` has the channels last. They
/// move outwards past batch norms, concats and elementwise nodes, so that those still fold and
/// fuse.
Graph WithChannelsFirst(Graph graph);

}  // namespace requant
