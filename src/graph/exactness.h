#pragma once

#include "requant/plugin/graph.h"
#include "requant/plugin/op_attrs.h"

namespace requant {

/// Whether the last bits of this float node differ between CPUs.
inline bool DependsOnCpu(const Node& node) {
  const auto* depends_on_cpu = AttrOf<FDependsOnCpu>(node);
  return depends_on_cpu != nullptr && (*depends_on_cpu)(node);
}

}  // namespace requant
