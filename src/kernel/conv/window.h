#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace requant::kernel {

/// How a convolution or pooling window moves along one axis.
struct WindowAxis {
  int64_t in = 1;
  int64_t out = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;  ///< Before the first input. What is needed after the last follows from `out`.

  /// The input under tap `tap` of the window for output `position`. It may lie in the padding.
  int64_t InputAt(int64_t position, int64_t tap) const {
    return position * stride - pad + tap * dilation;
  }
  bool Holds(int64_t input) const { return input >= 0 && input < in; }
  /// The distance from a window's first input to its last, both included.
  int64_t span() const { return (kernel - 1) * dilation + 1; }
  /// How many windows from `position` on lie wholly inside the image, or 1 if that one does not.
  int64_t AlikeFrom(int64_t position) const {
    const int64_t first = InputAt(position, 0);
    const int64_t room = in - first - span();
    return first < 0 || room < 0 ? 1 : std::min(out - position, room / stride + 1);
  }
};

/// An output pixel's place.
struct Pixel {
  int64_t image = 0;
  int64_t z = 0;
  int64_t y = 0;
  int64_t x = 0;
};

/// A window over a batch of channels-last images. Fewer than three axes leave the first at 1.
struct Window {
  int64_t batch = 1;
  WindowAxis z;
  WindowAxis y;
  WindowAxis x;

  int64_t taps() const { return z.kernel * y.kernel * x.kernel; }
  int64_t in_pixels() const { return batch * z.in * y.in * x.in; }
  int64_t out_pixels() const { return batch * z.out * y.out * x.out; }
  std::array<WindowAxis*, 3> axes() { return {&z, &y, &x}; }
  std::array<const WindowAxis*, 3> axes() const { return {&z, &y, &x}; }

  Pixel PixelAt(int64_t index) const {
    const int64_t line = index / x.out;
    return {line / y.out / z.out, line / y.out % z.out, line % y.out, index % x.out};
  }
  void Advance(Pixel& pixel) const {
    if (++pixel.x < x.out) return;
    pixel.x = 0;
    if (++pixel.y < y.out) return;
    pixel.y = 0;
    if (++pixel.z < z.out) return;
    pixel.z = 0;
    ++pixel.image;
  }

  /// The first input pixel of the line under a row of taps, or -1 if that line is padding.
  int64_t InputLine(const Pixel& pixel, int64_t tap_z, int64_t tap_y) const {
    const int64_t in_z = z.InputAt(pixel.z, tap_z);
    const int64_t in_y = y.InputAt(pixel.y, tap_y);
    if (!z.Holds(in_z) || !y.Holds(in_y)) return -1;
    return ((pixel.image * z.in + in_z) * y.in + in_y) * x.in;
  }
};

}  // namespace requant::kernel
