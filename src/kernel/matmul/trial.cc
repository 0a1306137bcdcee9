#include <algorithm>
#include <chrono>
#include <random>

#include "kernel/matmul/micro_kernel.h"

namespace requant::kernel {

bool WinsTrial(const MicroKernel& challenger, const MicroKernel& holder) {
  // A block of a usual layer. The odd counts leave each kernel part of a tile.
  constexpr int64_t kRows = 57;
  constexpr int64_t kPanels = 3;
  constexpr int64_t kSteps = 128;
  constexpr int64_t kCols = kPanels * kPanelCols;
  constexpr int64_t kDataBytes = kRows * kSteps * kStepBytes;
  constexpr int64_t kWeightBytes = kPanels * kSteps * kPanelLineBytes;
  const auto bytes = AllocateAligned(kWeightBytes + kDataBytes);
  std::minstd_rand random;
  std::generate_n(bytes.get(), kWeightBytes + kDataBytes,
                  [&] { return static_cast<std::byte>(random() >> 8); });
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.get() + kWeightBytes);
  std::vector<int32_t> start(kCols);
  std::generate(start.begin(), start.end(), [&] { return static_cast<int32_t>(random()); });

  // Other programs and a unit that has to wake only ever add time, so the least is the truest.
  const auto least_time = [&](const MicroKernel& kernel, std::vector<int32_t>& sums) {
    using Clock = std::chrono::steady_clock;
    Clock::duration least = Clock::duration::max();
    for (int round = 0; round < 32; ++round) {
      const Clock::time_point begin = Clock::now();
      kernel.multiply(
          {data, kSteps * kStepBytes, kRows, bytes.get(), kSteps, start.data(), sums.data(), kCols},
          kPanels);
      least = std::min(least, Clock::now() - begin);
    }
    return least;
  };
  std::vector<int32_t> sums(kRows * kCols);
  std::vector<int32_t> held(kRows * kCols);
  const bool is_faster = least_time(challenger, sums) < least_time(holder, held);
  return is_faster && sums == held;
}

}  // namespace requant::kernel
