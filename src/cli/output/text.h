#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace requant::cli {

using Rows = std::vector<std::vector<std::string>>;

/// With each control character spelled out, as in "\x1b", so that no name can steer a terminal.
std::string Printable(const std::string& text, bool keeps_lines = false);

/// One line a row. `alignment` has a '<' or a '>' for each column.
std::string Table(Rows rows, const std::string& alignment);

std::string Join(const std::vector<std::string>& words);
/// As in "a, b, c and 17 more".
std::string JoinFirstFew(const std::vector<std::string>& words);
/// As in "1 layer" and "2 layers".
std::string Counted(int64_t count, const std::string& noun);
/// As in "24.5 MiB".
std::string ByteSize(int64_t bytes);
/// As in "91.25%" for 0.9125.
std::string Percent(double share);

}  // namespace requant::cli
