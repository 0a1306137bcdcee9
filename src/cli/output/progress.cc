#include "output/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

namespace requant::cli {

Progress::Progress(std::string activity)
    : activity_(std::move(activity)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_ && last_shown_) std::fputc('\n', stderr);
}

ProgressCallback Progress::callback() {
  return [this](int64_t done, std::optional<int64_t> total) {
    if (IsDue(done, total)) Show(done, total);
  };
}

bool Progress::IsDue(int64_t done, std::optional<int64_t> total) const {
  if (done == total) return true;
  if (on_terminal_) {
    return !last_shown_ || Clock::now() - *last_shown_ >= std::chrono::milliseconds(100);
  }
  // A log gets a line at each quarter or, with no end in sight, at each doubling.
  if (total > 0) return done * 4 / *total != (done - 1) * 4 / *total;
  return done >= 16 && (done & (done - 1)) == 0;
}

void Progress::Show(int64_t done, std::optional<int64_t> total) {
  std::string line = fmt::format("{}: batch {}", activity_, done);
  if (total) line += fmt::format(" of {}", *total);
  std::fprintf(stderr, on_terminal_ ? "\r%s" : "%s\n", line.c_str());
  last_shown_ = Clock::now();
}

}  // namespace requant::cli
