#include "requant/spelling.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "format/file/text.h"

namespace requant {
namespace {

/// How many letters must be added, dropped, replaced or swapped with their neighbour to turn one
/// text into the other.
size_t EditDistance(const std::string& from, const std::string& to) {
  // Three rows of the table: for `from` up to the letter at hand, and one and two letters shorter.
  std::vector<size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  std::vector<size_t> last = costs;
  std::vector<size_t> before_last = costs;
  for (size_t i = 0; i < from.size(); ++i) {
    before_last.swap(last);
    last.swap(costs);
    costs[0] = i + 1;
    for (size_t j = 0; j < to.size(); ++j) {
      costs[j + 1] =
          std::min({last[j] + (from[i] == to[j] ? 0 : 1), last[j + 1] + 1, costs[j] + 1});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j]) {
        costs[j + 1] = std::min(costs[j + 1], before_last[j - 1] + 1);
      }
    }
  }
  return costs.back();
}

}  // namespace

std::vector<std::string> NearestNames(const std::string& mistyped,
                                      const std::vector<std::string>& known, size_t most) {
  const std::string lower = Lowercase(mistyped);
  std::set<std::pair<size_t, std::string>> near;
  for (const std::string& name : known) {
    const size_t distance = EditDistance(lower, Lowercase(name));
    const bool is_near =
        distance <= lower.size() / 3 || Lowercase(name).find(lower) != std::string::npos;
    if (is_near && !name.empty()) near.emplace(distance, name);
  }
  std::vector<std::string> nearest;
  for (const auto& [distance, name] : near) {
    if (nearest.size() < most) nearest.push_back(name);
  }
  return nearest;
}

}  // namespace requant
