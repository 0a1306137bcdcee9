#pragma once

#include <vector>

#include "requant/plugin/graph.h"

namespace requant {

/// Means and covariances of the data that a layer's weights multiply, padding included, from a
/// sample of its windows. To bound time and memory, only neighbouring columns of the weight matrix
/// are taken together.
class InputMoments {
 public:
  /// The columns [first, first + width) of one group's rows. All but a group's last are of even
  /// width, so that no pair of weights is split.
  struct Block {
    int64_t group = 0;
    int64_t first = 0;
    int64_t width = 0;
    std::vector<double> sums;
    std::vector<float> products;  ///< width by width.

    template <class Visit>
    void ForEachField(Visit& visit) {
      visit(group, first, width, sums, products);
    }
    bool IsSound() const {
      return static_cast<int64_t>(sums.size()) == width &&
             products.size() == sums.size() * sums.size();
    }
  };

  struct Column {
    double mean;
    double variance;
  };

  /// Takes the data as the layer got it. A transposed convolution's windows are single pixels.
  void Add(const Node& layer, const Tensor& data);

  /// Throws if the other's are of another layer.
  void Merge(const InputMoments& other);

  /// Both by group, and then by column.
  std::vector<Column> Columns() const;
  const std::vector<Block>& blocks() const { return blocks_; }
  int64_t count() const { return count_; }

  /// Throws unless they are of a layer with so many groups and columns.
  void RequireFit(int64_t groups, int64_t cols) const;

  /// For statistics_file.h.
  template <class Visit>
  void ForEachField(Visit& visit) {
    visit(count_, blocks_);
  }
  bool IsSound() const { return count_ >= 0; }

 private:
  std::vector<Block> blocks_;
  int64_t count_ = 0;
};

}  // namespace requant
