#pragma once

namespace requant::cli {

/// Has the library's messages name flags and commands, in place of C++'s fields and functions.
void NameOptionsByFlags();

}  // namespace requant::cli
