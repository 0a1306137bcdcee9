#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace requant {

/// For the remedy of a mistyped name: at most `most` of the known names that hold it or are spelled
/// nearly like it, in any letter case. The nearest comes first.
std::vector<std::string> NearestNames(const std::string& mistyped,
                                      const std::vector<std::string>& known, size_t most);

}  // namespace requant
