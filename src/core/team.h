#pragma once

// The threads that help one calling thread. They are an OpenMP team, and so follow OpenMP's limits
// and binding. But their parallel region lasts as long as they do, and the caller stands outside
// it: a region for each loop would end in a barrier, which waits a whole time slice for any thread
// that has lost its core.

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "core/memory.h"

namespace requant {

class Team {
 public:
  class Job {
   public:
    virtual void Run(int piece) noexcept = 0;

   protected:
    ~Job() = default;
  };

  /// The calling thread's team, of at least `size` threads with the caller.
  static Team& OfThisThread(int size);

  explicit Team(int size);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return static_cast<int>(seats_.size()); }

  /// Offers piece k to thread k. The caller runs piece 0, and then each that nobody has begun. So
  /// it waits only for work that is under way, and OpenMP may grant any number of threads.
  void Run(Job& job, int pieces);

 private:
  /// A value that one thread waits for: briefly awake, and then asleep.
  class alignas(kAlignment) Seat {
   public:
    enum State { kFree, kOffered, kTaken, kClosed };

    void Set(State state);
    bool Change(State from, State to) { return state_.compare_exchange_strong(from, to); }
    /// Until the state is `wanted` or kClosed. Returns which.
    State Await(State wanted);

   private:
    std::atomic<State> state_ = kFree;
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void Host();
  void Help(int index);

  std::vector<Seat> seats_;
  Job* job_ = nullptr;
  std::thread host_;
};

}  // namespace requant
