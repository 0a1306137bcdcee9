#pragma once

// Which channels of a float graph can be scaled without changing its outputs, and which only
// together. A layer or a batch norm can undo any factors on its input's channels, and put any on
// its result's. ReLU, pooling, add and concat hand factors on. Anything else fixes them at 1.

#include <vector>

#include "graph/edge_map.h"
#include "graph_pass/analysis/layer_view.h"
#include "quantize/statistics/statistics.h"

namespace requant {

class ChannelLinks {
 public:
  /// The group whose factor must stay 1.
  static constexpr int kFixed = 0;

  ChannelLinks(const Graph& graph, const Statistics& statistics);

  int group_count() const { return static_cast<int>(parents_.size()); }
  /// For each channel of the tensor, the group that shares a factor. Empty if it has no channels.
  const std::vector<int>& groups(Edge tensor) const { return channels_[tensor].groups; }

 private:
  struct Channels {
    int rank = 0;
    int axis = 0;
    std::vector<int> groups;

    bool IsLike(const Channels& other) const { return rank == other.rank && axis == other.axis; }
    bool Matches(const Channels& other) const {
      return IsLike(other) && groups.size() == other.groups.size();
    }
  };

  /// Each returns the inputs whose factors the node makes up for or hands on.
  std::vector<int> Link(const Graph& graph, int id);
  std::vector<int> LinkLayer(const Node& node, Channels& out);
  std::vector<int> LinkConcat(const Node& node, Channels& out);
  std::vector<int> LinkBinary(const Node& node, Channels& out);

  void Free(Channels& channels);
  void Join(const std::vector<int>& a, const std::vector<int>& b);
  void Fix(const Channels& channels);
  int Root(int group);

  FloatLayers layers_;
  EdgeMap<Channels> channels_;
  std::vector<int> parents_{kFixed};
};

}  // namespace requant
