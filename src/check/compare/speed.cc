#include <algorithm>
#include <chrono>
#include <cmath>

#include "requant/compare.h"
#include "requant/plugin/format.h"
#include "requant/session.h"

namespace requant {
namespace {

double MillisecondsOfRun(const Session& session, const Feed& feed) {
  const auto start = std::chrono::steady_clock::now();
  session.Run(feed);
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace

Speed CompareSpeed(const Model& reference, const Model& model, const Feed& feed, int threads) {
  constexpr int kLeastRounds = 3;
  constexpr int kMostRounds = 100;
  constexpr double kEnoughMilliseconds = 200;
  const Session reference_session(reference, {threads});
  const Session session(model, {threads});
  // Binding, cold caches and other programs only ever add time, so the least is the truest.
  Speed least{HUGE_VAL, HUGE_VAL};
  double spent = 0;
  for (int round = 0; round < kLeastRounds || (round < kMostRounds && spent < kEnoughMilliseconds);
       ++round) {
    const Speed now{MillisecondsOfRun(reference_session, feed), MillisecondsOfRun(session, feed)};
    least = {std::min(least.reference_milliseconds, now.reference_milliseconds),
             std::min(least.milliseconds, now.milliseconds)};
    if (round > 0) spent += now.reference_milliseconds + now.milliseconds;
  }
  return least;
}

std::string ToString(const Speed& speed) {
  const auto text = [](double time) { return Format(time < 100 ? "{:.3g}" : "{:.0f}", time); };
  return Format(
      "{} float: {} ms against {} ms in requant's runtime",
      speed.is_faster() ? Format("{:.2f} times as fast as", speed.speedup()) : "NO FASTER than",
      text(speed.milliseconds), text(speed.reference_milliseconds));
}

}  // namespace requant
