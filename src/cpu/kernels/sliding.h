#pragma once

// Convolutions and pools work on lines: a line is the pixels along the last spatial axis, and a pixel is all
// the channels at one place. The other axes only decide which input lines an output line reads.

#include <algorithm>
#include <cstdint>

#include "base/integer.h"

namespace sardonyx::cpu {

/// What kernels read in place of padding.
inline constexpr int64_t kZeroCount = 4096;
alignas(64) inline constexpr float kZeros[kZeroCount] = {};

struct Interval {
  int64_t first = 0;
  int64_t last = 0;  ///< Excluded.

  int64_t size() const { return last - first; }
  /// The part inside `bounds`. If there is none, it is empty at the nearer end of them.
  Interval within(const Interval& bounds) const {
    const int64_t from = std::clamp(first, bounds.first, bounds.last);
    return {from, std::clamp(last, from, bounds.last)};
  }
};

/// The i for which `start + i * step` lies in [0, size). The step is positive.
inline Interval steps_inside(int64_t start, int64_t step, int64_t size) {
  const auto steps = [&](int64_t distance) {
    return distance <= 0 ? 0 : (step == 1 ? distance : ceil_div(distance, step));
  };
  return {steps(-start), steps(size - start)};
}

/// A window on one axis: output o and tap k meet input `start(o) + k * dilation`.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;

  int64_t start(int64_t o) const { return o * stride - before; }
  int64_t reach() const { return (taps - 1) * dilation + 1; }
  /// The taps of an output that meet the input.
  Interval taps_inside(int64_t o) const { return steps_inside(start(o), dilation, input).within({0, taps}); }
  /// The outputs that meet no padding. Like the next, it may reach past the last output.
  Interval interior() const { return steps_inside(-before, stride, input - reach() + 1); }
  /// The outputs for which a tap meets the input.
  Interval outputs_inside(int64_t tap) const { return steps_inside(tap * dilation - before, stride, input); }
  bool is_pointwise() const { return taps == 1 && stride == 1 && before == 0 && input == output; }
};

/// An input line that an output line reads.
struct SourceLine {
  int64_t line;  ///< Counted over the whole batch.
  int64_t tap;   ///< Counted over all spatial axes but the last.
  const void* data = nullptr;
};

}  // namespace sardonyx::cpu
