#include "kernel/signal/fft.h"

#include <cmath>
#include <kissfft/kissfft.hh>

namespace requant::kernel {
namespace {

/// KISS FFT's time grows with the sum of a length's prime factors.
bool HasOnlySmallFactors(int64_t length) {
  constexpr int64_t kLargest = 61;
  for (int64_t factor = 2; factor <= kLargest; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

int64_t PowerOfTwoFrom(int64_t least) {
  int64_t power = 1;
  while (power < least) power *= 2;
  return power;
}

}  // namespace

/// Other lengths take Bluestein's algorithm: a convolution with a chirp, at a power of two.
struct Fft::Plan {
  explicit Plan(int64_t size) : transform(size, false), spare(size) {}

  void Run(Line& line) {
    transform.transform(line.data(), spare.data());
    line.swap(spare);
  }

  kissfft<double> transform;
  Line spare;
  Line chirp;
  Line filter;  ///< The spectrum of the chirp's conjugate, over its size.
};

Fft::Fft(int64_t length) {
  const int64_t size = HasOnlySmallFactors(length) ? length : PowerOfTwoFrom(2 * length - 1);
  plan_ = std::make_unique<Plan>(size);
  if (size == length) return;
  plan_->filter.resize(size);
  for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
    plan_->chirp.push_back(
        std::polar(1.0, -M_PI * static_cast<double>(square) / static_cast<double>(length)));
    plan_->filter[i] = plan_->filter[(size - i) % size] =
        std::conj(plan_->chirp[i]) / static_cast<double>(size);
  }
  plan_->Run(plan_->filter);
}

Fft::~Fft() = default;

void Fft::Forward(Line& line) {
  const Line& chirp = plan_->chirp;
  if (chirp.empty()) return plan_->Run(line);
  for (size_t i = 0; i < chirp.size(); ++i) line[i] *= chirp[i];
  line.resize(plan_->filter.size());
  plan_->Run(line);
  for (size_t i = 0; i < line.size(); ++i) line[i] = std::conj(line[i] * plan_->filter[i]);
  plan_->Run(line);
  line.resize(chirp.size());
  for (size_t i = 0; i < chirp.size(); ++i) line[i] = std::conj(line[i]) * chirp[i];
}

void Fft::Inverse(Line& line) {
  for (auto& value : line) value = std::conj(value);
  Forward(line);
  for (auto& value : line) value = std::conj(value) / static_cast<double>(line.size());
}

}  // namespace requant::kernel
