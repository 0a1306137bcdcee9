#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace requant {

/// The extents of a tensor. They are stored inline, so that a warm run allocates nothing.
class Shape {
 public:
  static constexpr int kMaxRank = 8;
  /// An extent that a model leaves to its caller.
  static constexpr int64_t kOpen = -1;

  Shape() = default;
  Shape(std::initializer_list<int64_t> extents) : Shape(extents.begin(), extents.end()) {}
  explicit Shape(const std::vector<int64_t>& extents) : Shape(extents.begin(), extents.end()) {}
  template <class Iterator>
  Shape(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  static Shape Filled(int rank, int64_t extent);

  int rank() const { return rank_; }
  /// The product of the extents. Throws if one is open, or if the product is absurdly large.
  int64_t size() const { return size(0, rank_); }
  /// The product over the axes [first, last).
  int64_t size(int first, int last) const;
  bool has_open_extent() const;

  int64_t operator[](int axis) const { return extents_[axis]; }
  int64_t& operator[](int axis) { return extents_[axis]; }
  int64_t back() const { return extents_[rank_ - 1]; }
  const int64_t* begin() const { return extents_.data(); }
  const int64_t* end() const { return extents_.data() + rank_; }
  int64_t* begin() { return extents_.data(); }
  int64_t* end() { return extents_.data() + rank_; }
  /// Throws past kMaxRank.
  void push_back(int64_t extent);

  bool operator==(const Shape& other) const;
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  std::array<int64_t, kMaxRank> extents_{};
  int rank_ = 0;
};

/// As in "[1,3,224,224]".
std::string ToString(const Shape& shape);

}  // namespace requant
