#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "requant/compare.h"

namespace requant::cli {

/// Counts batches on stderr: in one rewritten line on a terminal, else in a few lines.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the line, so that what follows starts on its own.
  ~Progress();

  /// Valid as long as this object is.
  ProgressCallback callback();

 private:
  using Clock = std::chrono::steady_clock;

  bool IsDue(int64_t done, std::optional<int64_t> total) const;
  void Show(int64_t done, std::optional<int64_t> total);

  std::string activity_;
  bool on_terminal_;
  std::optional<Clock::time_point> last_shown_;
};

}  // namespace requant::cli
