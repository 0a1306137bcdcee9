#include "output/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace requant::cli {

std::string Printable(const std::string& text, bool keeps_lines) {
  std::string shown;
  for (size_t i = 0; i < text.size(); ++i) {
    auto code = static_cast<uint8_t>(text[i]);
    // UTF-8 writes the controls from 0x80 to 0x9F in two bytes.
    const bool is_high_control = code == 0xC2 && (static_cast<uint8_t>(text[i + 1]) & 0xE0) == 0x80;
    if (is_high_control) code = static_cast<uint8_t>(text[++i]);
    if (is_high_control || code == 0x7F || (code < ' ' && !(keeps_lines && code == '\n'))) {
      shown += fmt::format("\\x{:02x}", code);
    } else {
      shown += text[i];
    }
  }
  return shown;
}

std::string Table(Rows rows, const std::string& alignment) {
  for (auto& row : rows) {
    for (std::string& cell : row) cell = Printable(cell);
  }
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += alignment[i] == '>' ? padding + row[i] : row[i] + padding;
      line += "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

std::string Join(const std::vector<std::string>& words) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) text += i == 0 ? words[i] : ", " + words[i];
  return text;
}

std::string JoinFirstFew(const std::vector<std::string>& words) {
  constexpr int kFew = 4;
  if (words.size() <= kFew + 1) return Join(words);
  const std::vector<std::string> first(words.begin(), words.begin() + kFew);
  return fmt::format("{} and {} more", Join(first), words.size() - kFew);
}

std::string Counted(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ByteSize(int64_t bytes) {
  if (bytes < 1024) return Counted(bytes, "byte");
  const double kibibytes = static_cast<double>(bytes) / 1024;
  if (kibibytes < 1024) return fmt::format("{:.1f} KiB", kibibytes);
  return fmt::format("{:.1f} MiB", kibibytes / 1024);
}

std::string Percent(double share) { return fmt::format("{:.2f}%", 100 * share); }

}  // namespace requant::cli
