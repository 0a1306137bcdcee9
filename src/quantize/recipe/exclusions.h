#pragma once

#include <set>
#include <string>

#include "requant/plugin/op.h"
#include "requant/quantize.h"

namespace requant {

/// The nodes that the user keeps in float.
class Exclusions {
 public:
  /// Names are those of `model`. Throws for one that it lacks, and for an unknown operator.
  Exclusions(const QuantizeOptions& options, const Model& model, const Graph& simplified);

  bool operator()(const Node& node) const {
    return names_.count(node.name) > 0 || ops_.count(node.op) > 0;
  }

 private:
  std::set<std::string> names_;
  std::set<const Op*> ops_;
};

}  // namespace requant
