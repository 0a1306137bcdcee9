#pragma once

// A JSON parser spends up to a hundred bytes on each byte of its text. So the text is measured
// first.

#include <string>
#include <string_view>

namespace requant {

constexpr int kDeepestJson = 64;

/// Throws if the text nests too deep, or has too many values. The error does not name a file.
void CheckJsonLimits(std::string_view text);

/// As ReadText, for a file within those limits. One past them is never whole in memory.
std::string ReadJsonText(const std::string& path);

}  // namespace requant
