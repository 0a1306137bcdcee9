#include "core/team.h"

#include <omp.h>

#include <chrono>
#include <system_error>
#include <utility>

#include "core/fork.h"

namespace requant {
namespace {

/// Longer than most steps that run on one thread, since waking a thread takes tens of microseconds.
constexpr std::chrono::microseconds kTimeAwake{500};

// Without destructors, so that code which runs after TeamEnder's still finds them.
thread_local Team* own_team = nullptr;
thread_local int own_team_fork_depth = 0;

/// A forked child has none of the team's threads, so it can neither use nor end them.
void ForgetTeamIfForked() {
  if (std::exchange(own_team_fork_depth, ForkDepth()) != ForkDepth()) own_team = nullptr;
}

struct TeamEnder {
  ~TeamEnder() {
    ForgetTeamIfForked();
    delete std::exchange(own_team, nullptr);
  }
};

}  // namespace

void Team::Seat::Set(State state) {
  state_ = state;
  if (sleepers_ == 0) return;
  { const std::lock_guard past_its_check(mutex_); }
  changed_.notify_all();
}

Team::Seat::State Team::Seat::Await(State wanted) {
  State seen = kFree;
  const auto has_come = [&] {
    seen = state_;
    return seen == wanted || seen == kClosed;
  };
  if (has_come()) return seen;
  // Yielding hands a contested core over now, when this thread holds no work, and not in mid-piece.
  const auto end = std::chrono::steady_clock::now() + kTimeAwake;
  while (std::chrono::steady_clock::now() < end) {
    std::this_thread::yield();
    if (has_come()) return seen;
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, has_come);
  --sleepers_;
  return seen;
}

Team& Team::OfThisThread(int size) {
  thread_local const TeamEnder ender;
  ForgetTeamIfForked();
  if (own_team == nullptr || own_team->size() < size)
    delete std::exchange(own_team, new Team(size));
  return *own_team;
}

Team::Team(int size) : seats_(size) {
  try {
    host_ = std::thread([this] { Host(); });
  } catch (const std::system_error&) {
    return;  // At the limit of threads, the caller works alone.
  }
}

Team::~Team() {
  for (Seat& seat : seats_) seat.Set(Seat::kClosed);
  if (host_.joinable()) host_.join();
}

/// Thread 0 only sleeps, since OpenMP would bind it to the caller's core.
void Team::Host() {
#pragma omp parallel num_threads(size())
  Help(omp_get_thread_num());
}

void Team::Help(int index) {
  Seat& seat = seats_[index];
  while (seat.Await(Seat::kOffered) != Seat::kClosed) {
    if (!seat.Change(Seat::kOffered, Seat::kTaken)) continue;
    job_->Run(index);
    seat.Set(Seat::kFree);
  }
}

void Team::Run(Job& job, int pieces) {
  job_ = &job;
  for (int piece = 1; piece < pieces; ++piece) seats_[piece].Set(Seat::kOffered);
  job.Run(0);
  for (int piece = 1; piece < pieces; ++piece) {
    if (seats_[piece].Change(Seat::kOffered, Seat::kFree)) job.Run(piece);
  }
  for (int piece = 1; piece < pieces; ++piece) seats_[piece].Await(Seat::kFree);
}

}  // namespace requant
