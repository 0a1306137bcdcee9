#pragma once

#include "kernel/attention/attention.h"

namespace requant::kernel {

/// out = x * cos + (-second half of x, first half of x) * sin, for rows of an even width.
struct HalfRotation {
  int64_t samples = 0;
  int64_t heads = 0;
  int64_t tokens = 0;
  int64_t width = 0;
  HeadRows<const float> data;
  HeadRows<const float> cos;
  HeadRows<const float> sin;
  HeadRows<float> out;
};

/// On all threads.
void RotateHalves(const HalfRotation& work);

}  // namespace requant::kernel
