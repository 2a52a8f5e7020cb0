#pragma once

#include "ir/builder.h"
#include "ops/axes.h"

namespace sardonyx {

/// (x, region, scales, sizes): resamples `axes` as ONNX's Resize does, whatever the layout. Just one of the
/// last two is given, with an element for each of `axes`. `region` has the starts and then the ends, and is
/// given only for kCrop. Only kNearest takes other elements than floats.
struct Resize {
  enum class Filter : uint8_t { kNearest, kLinear, kCubic };
  /// How an output's place maps to the input. These are ONNX's coordinate transformation modes.
  enum class Mapping : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kTfHalfPixel,
    kCrop,
  };
  /// kByDirection, which opset 10 and Upsample use, rounds down when enlarging and up when shrinking.
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp, kByDirection };
  /// How `sizes` are met: exactly, or with one scale for all axes.
  enum class Fit : uint8_t { kStretch, kNotLarger, kNotSmaller };

  static const OpDef def;
  Axes axes;
  Filter filter = Filter::kNearest;
  Mapping mapping = Mapping::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  Fit fit = Fit::kStretch;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_a = -0.75;
  double extrapolation = 0;

  std::string describe() const;
  bool operator==(const Resize&) const = default;
};

/// The scale that all axes share under a Fit other than kStretch.
double common_scale(const Resize& op, const Shape& input, const Shape& sizes);

}  // namespace sardonyx
