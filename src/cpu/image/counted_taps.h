#pragma once

#include "cpu/kernels/sliding.h"
#include "ops/pool.h"

namespace sardonyx::cpu {

/// How many of an output's taps on one axis a pool divides by.
inline double counted_taps(Pool::Kind kind, const Axis& axis, int64_t output) {
  if (kind == Pool::Kind::kMean) return static_cast<double>(axis.taps_inside(output).size());
  if (kind != Pool::Kind::kPaddedMean) return 1;
  if (axis.dilation > 1) return static_cast<double>(axis.taps);
  const Interval padded =
      steps_inside(output * axis.stride, axis.dilation, axis.before + axis.input + axis.after);
  return static_cast<double>(std::min(padded.last, axis.taps));
}

}  // namespace sardonyx::cpu
