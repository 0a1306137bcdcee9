#pragma once

#include <dnnl.hpp>

#include "core/threads.h"
#include "requant/plugin/format.h"

namespace requant::kernel::onednn {

inline const dnnl::engine& Engine() {
  static const dnnl::engine engine = [] {
    // Plans keep their own primitives. The default of 1024 would only grow with every new shape.
    dnnl::set_primitive_cache_capacity(16);
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return engine;
}

/// Turns oneDNN's errors into ours. It also keeps oneDNN on the calling thread, since its own loops
/// leave work undone if OpenMP grants fewer threads than it asks.
template <class Action>
auto Guarded(const Action& action) {
  const OneOpenMpThread alone;
  try {
    return action();
  } catch (const dnnl::error& error) {
    Fail("oneDNN cannot compute this layer: {}", error.what());
  }
}

}  // namespace requant::kernel::onednn
