#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

namespace requant::fuzz {

/// The choices of a mutator. Most numbers are plausible, and the others lie at some edge.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int Below(size_t count) { return static_cast<int>(engine_() % count); }
  bool OneIn(size_t count) { return Below(count) == 0; }

  template <class List>
  decltype(auto) Pick(List& list) {
    return list[Below(list.size())];
  }

  int64_t Small() { return 1 + Below(4); }

  int64_t Integer() {
    constexpr std::array kPowers = {3, 8, 16, 20, 30, 31, 31, 31, 32, 40, 46, 62};
    if (!OneIn(3)) return Below(9) - 3;
    if (OneIn(6)) return OneIn(2) ? INT64_MAX : INT64_MIN;
    const int64_t size = (int64_t{1} << Pick(kPowers)) - Below(2);
    return OneIn(4) ? -size : size;
  }

  float Real() {
    constexpr std::array<float, 9> kEdges = {0.5F,   -0.5F,    1e-3F,     1e-44F, 3e38F,
                                             -3e38F, INFINITY, -INFINITY, NAN};
    return OneIn(2) ? Pick(kEdges) : static_cast<float>(Integer());
  }

 private:
  std::mt19937 engine_;
};

}  // namespace requant::fuzz
