#pragma once

#include <map>
#include <string>

namespace requant {

/// Errors, warnings and verdicts name an option or a function as C++ does: "LoadOptions::shapes",
/// "LoadPlugin()". A program whose users know them by other names maps those to its own here. This
/// holds for the whole process.
void SetOptionNames(std::map<std::string, std::string> names);

}  // namespace requant
