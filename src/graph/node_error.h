#pragma once

#include <string>

#include "requant/error.h"
#include "requant/plugin/graph.h"

namespace requant {

/// An error that already names its node.
class NodeError : public Error {
 public:
  NodeError(const Node& node, const std::string& cause, ErrorKind kind = ErrorKind::kOther);
};

/// Runs `action`, and puts the node's name and operator in front of any error.
template <class Action>
decltype(auto) AtNode(const Node& node, const Action& action) {
  try {
    return action();
  } catch (const NodeError&) {
    throw;
  } catch (const Error& error) {
    throw NodeError(node, error.what(), error.kind());
  }
}

}  // namespace requant
