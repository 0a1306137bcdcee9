#pragma once

#include <CLI/CLI.hpp>

namespace requant::cli {

/// After a parse that failed, throws UsageError if a word that was left over is nearly a command or
/// a flag.
void RefuseTypos(const CLI::App& app);

}  // namespace requant::cli
