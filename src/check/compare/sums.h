#pragma once

// A comparison's sums travel between processes as one list of numbers.

#include <vector>

#include "requant/plugin/format.h"

namespace requant {

/// Appends to a list the fields that it is called with.
class SumsWriter {
 public:
  explicit SumsWriter(std::vector<double>& list) : list_(list) {}

  template <class... Numbers>
  void operator()(const Numbers&... numbers) {
    (list_.push_back(static_cast<double>(numbers)), ...);
  }
  template <class T>
  void Length(const std::vector<T>& items) {
    (*this)(items.size());
  }

 private:
  std::vector<double>& list_;
};

/// Sets those fields from the list.
class SumsReader {
 public:
  explicit SumsReader(const std::vector<double>& list) : list_(list) {}

  template <class... Numbers>
  void operator()(Numbers&... numbers) {
    ((numbers = static_cast<Numbers>(Next())), ...);
  }
  template <class T>
  void Length(std::vector<T>& items) {
    const double length = Next();
    if (!(length >= 0 && length <= static_cast<double>(list_.size()))) Refuse();
    items.resize(static_cast<size_t>(length));
  }

  [[noreturn]] static void Refuse() {
    Fail("the comparisons are of different models. Merge only those of the same two");
  }

 private:
  double Next() {
    if (next_ == list_.size()) Refuse();
    return list_[next_++];
  }

  const std::vector<double>& list_;
  size_t next_ = 0;
};

}  // namespace requant
