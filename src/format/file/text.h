#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace requant {

inline bool StartsWith(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

inline bool EndsWith(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

inline std::string WithoutEnd(const std::string& text, std::string_view end) {
  return EndsWith(text, end) ? text.substr(0, text.size() - end.size()) : text;
}

/// Changes only ASCII letters, whatever the locale.
inline std::string Lowercase(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

/// Whether a path has this lower-case ending, in any letter case.
inline bool HasEnding(const std::string& path, std::string_view ending) {
  return EndsWith(Lowercase(path), ending);
}

inline std::string_view Trimmed(std::string_view text, std::string_view blanks = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// Nothing unless the whole text is one number.
template <class Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

/// The meaning of a value of errno.
inline std::string SystemMessage(int code) { return std::generic_category().message(code); }

}  // namespace requant
