#pragma once

// Convolution whose groups are too narrow for the matrix tile, down to one channel each. A vector holds
// neighbouring output channels, whatever their groups, and every lane fetches its own group's input.

#include <span>

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/sliding.h"

namespace sardonyx::cpu {

struct LaneGroups {
  int64_t groups = 1;
  int64_t inputs = 1;  ///< Of one group, as is `outputs`.
  int64_t outputs = 1;

  /// Whether `depthwise` takes these groups, and does better on them than `gemm`.
  bool suit_depthwise() const;
  /// The output channels that share a vector.
  int64_t lanes() const { return groups * outputs >= vector_width() ? vector_width() : 1; }
};

/// Part of one output line.
struct DepthwiseLine {
  LaneGroups groups;
  Axis x;
  int64_t stored_taps = 1;  ///< On all axes.
  /// [vectors, line taps, inputs, x.taps, lanes]. The last vector ends at the last channel, and so may
  /// overlap the one before it.
  const float* weights = nullptr;
  std::span<const SourceLine> sources;
  Interval held;  ///< The input channels that each pixel of the sources has.
  Interval outputs;
  Interval channels;     ///< At least one vector, and starting at a multiple of one.
  float* out = nullptr;  ///< At the first of `outputs` and `channels`, as is `finish`. It overlaps no input.
  int64_t out_stride = 0;
  Finish finish;
};

void depthwise(const DepthwiseLine& line);

}  // namespace sardonyx::cpu
