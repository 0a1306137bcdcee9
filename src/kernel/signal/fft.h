#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

namespace requant::kernel {

/// The discrete Fourier transform of one length, in O(n log n). It is for one thread at a time.
class Fft {
 public:
  using Line = std::vector<std::complex<double>>;

  explicit Fft(int64_t length);
  ~Fft();

  /// `line` has that length. The inverse divides by it.
  void Forward(Line& line);
  void Inverse(Line& line);

 private:
  struct Plan;
  std::unique_ptr<Plan> plan_;
};

}  // namespace requant::kernel
