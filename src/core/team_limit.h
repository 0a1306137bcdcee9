#pragma once

namespace requant {

/// While it lives, ParallelFor starts at most this many workers from this thread, or fewer under an
/// outer limit. Unlike a ThreadScope it leaves WorkerCount as it is, and so the way that plans have
/// cut up their work.
class TeamLimit {
 public:
  explicit TeamLimit(int workers);
  TeamLimit(const TeamLimit&) = delete;
  TeamLimit& operator=(const TeamLimit&) = delete;
  ~TeamLimit();

 private:
  int outer_limit_;
};

}  // namespace requant
