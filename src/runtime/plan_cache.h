#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <unordered_map>
#include <utility>

namespace requant {

/// The plans that were used last: a certain number of any size, and more while they are small.
template <class Entry>
class PlanCache {
 public:
  PlanCache(size_t least_count, size_t most_bytes)
      : least_count_(least_count), most_bytes_(most_bytes) {}

  /// Null if there is none with this hash that matches.
  template <class Matches>
  const Entry* Find(uint64_t hash, const Matches& matches) {
    const auto found = by_hash_.find(hash);
    if (found == by_hash_.end() || !matches(found->second->entry)) return nullptr;
    items_.splice(items_.begin(), items_, found->second);
    return latest();
  }

  /// Replaces an entry that has the same hash.
  const Entry& Add(uint64_t hash, Entry entry, size_t bytes) {
    Remove(hash);
    items_.push_front({std::move(entry), hash, bytes});
    bytes_ += bytes;
    by_hash_[hash] = items_.begin();
    while (items_.size() > least_count_ && bytes_ > most_bytes_) Remove(items_.back().hash);
    return items_.front().entry;
  }

  /// Null if the cache is empty.
  const Entry* latest() const { return items_.empty() ? nullptr : &items_.front().entry; }

 private:
  struct Item {
    Entry entry;
    uint64_t hash;
    size_t bytes;
  };

  void Remove(uint64_t hash) {
    const auto found = by_hash_.find(hash);
    if (found == by_hash_.end()) return;
    bytes_ -= found->second->bytes;
    items_.erase(found->second);
    by_hash_.erase(found);
  }

  size_t least_count_;
  size_t most_bytes_;
  size_t bytes_ = 0;
  std::list<Item> items_;  // The most recently used first.
  std::unordered_map<uint64_t, typename std::list<Item>::iterator> by_hash_;
};

}  // namespace requant
