#pragma once

#include <sys/resource.h>

#include <csignal>

namespace requant::test {

/// While it lives, no file can grow past a size, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : outer_handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &outer_limit_);
    const rlimit limit{bytes, outer_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &outer_limit_);
    std::signal(SIGXFSZ, outer_handler_);
  }

 private:
  void (*outer_handler_)(int);
  rlimit outer_limit_{};
};

}  // namespace requant::test
