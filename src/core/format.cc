#include "requant/plugin/format.h"

#include <algorithm>

namespace requant {

std::string QuoteList(const std::vector<std::string>& names, size_t most) {
  const size_t shown = std::min(names.size(), most);
  std::string text;
  for (size_t i = 0; i < shown; ++i) {
    if (i > 0) text += i + 1 == names.size() ? " and " : ", ";
    text += "'" + names[i] + "'";
  }
  if (shown < names.size()) text += Format(" and {} more", names.size() - shown);
  return text;
}

}  // namespace requant
