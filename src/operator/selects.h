#pragma once

namespace requant {

/// The operator picks or orders elements by their values, as NMS, top-k and argmax do. The least
/// error in its input may change its result wholly, so errors are measured ahead of it.
struct FSelects {
  using Type = bool;
};

}  // namespace requant
