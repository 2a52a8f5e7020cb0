#pragma once

// How a filter or a pool slides over the spatial axes of a channels-last tensor, [N, spatial..., C].

#include <string>

#include "ir/type.h"

namespace sardonyx {

struct Window {
  /// The last two pad so that the output has ceil(size / stride) places, with an odd one after or before.
  enum class Padding : uint8_t { kExplicit, kSameUpper, kSameLower };

  Shape strides;    ///< One for each spatial axis.
  Shape dilations;  ///< The same.
  Shape pads;       ///< What goes before each axis, then what goes after each. Zeros unless explicit.
  Padding padding = Padding::kExplicit;
  bool ceil_mode = false;  ///< A last window may hang over the end, if it starts before the padding there.

  /// Steps of one and no padding.
  static Window plain(int rank);
  int rank() const { return static_cast<int>(strides.size()); }
  /// Throws unless the attributes are in range and `x` has their spatial axes.
  void check(const Type& x) const;
  std::string describe() const;
  bool operator==(const Window&) const = default;
};

/// One spatial axis, with its padding worked out. Output `o` and tap `k` meet input
/// o * stride + k * dilation - before. In a transposed convolution, input and output change places in that.
struct WindowAxis {
  Dim before;
  Dim after;
  Dim output;
};

/// For spatial axis `axis` of `size` and a window of `taps`. Throws if the window is known not to fit.
WindowAxis slide(const Window& window, int axis, const Dim& size, const Dim& taps);

/// The distance from a window's first tap to its last, both included.
inline Dim reach(const Dim& taps, int64_t dilation) { return (taps - 1) * dilation + 1; }

}  // namespace sardonyx
