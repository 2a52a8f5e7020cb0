#pragma once

// Pools over planes of one channel, with vectors along the lines. For a band of output lines, the first pass
// joins each one's input lines into a padded line, and the second slides the window along that.

#include <span>

#include "cpu/kernels/sliding.h"

namespace sardonyx::cpu {

struct PlanePool {
  bool largest = false;  ///< Or else the sum. NaN propagates.
  Axis y;
  Axis x;  ///< Its stride is 1 or 2.
  /// For a mean, one for each output on the axis. A sum is divided by the product of its two.
  std::span<const float> y_divisors;
  std::span<const float> x_divisors;
  const float* in = nullptr;
  float* out = nullptr;

  int64_t padded_width() const { return std::max(x.before + x.input, x.output * x.stride + x.reach()); }
};

/// Makes these output lines, which are counted over all the planes. `room` holds `band` padded lines.
void pool_planes(const PlanePool& job, Interval lines, int64_t band, float* room);

}  // namespace sardonyx::cpu
