#pragma once

// The primitives that read images at computed places, and those that work on boxes.

#include "ir/builder.h"
#include "ops/window.h"

namespace sardonyx {

/// (x, points): [N, spatial..., C] interpolated at [N, places..., spatial axes], which gives [N, places...,
/// C]. A point's coordinates go from the innermost axis outwards.
struct Sample {
  enum class Filter : uint8_t { kLinear, kNearest, kCubic };
  enum class Outside : uint8_t { kZeros, kBorder, kReflection };
  /// Where -1 and 1 lie: on the image's edges or on the centres of its outer pixels. Or else coordinates
  /// count pixels.
  enum class Units : uint8_t { kEdges, kCentres, kPixels };

  static const OpDef def;
  Filter filter = Filter::kLinear;
  Outside outside = Outside::kZeros;
  Units units = Units::kEdges;

  bool operator==(const Sample&) const = default;
};

/// (x, boxes, images): each box [x1, y1, x2, y2] of its image in [N, H, W, C], cut into bins that are each
/// pooled, which gives [boxes, height, width, C]. `images` are int64s.
struct PoolBoxes {
  enum class Kind : uint8_t {
    kMean,      ///< Of bilinear samples.
    kMaxTerm,   ///< The largest weighted pixel of any bilinear sample, which is RoiAlign's "max".
    kMaxPixel,  ///< Of the whole pixels that the bin touches, once the box is rounded.
  };

  static const OpDef def;
  Kind kind = Kind::kMean;
  int64_t height = 1;
  int64_t width = 1;
  double scale = 1;         ///< From the boxes' units to pixels.
  int64_t samples = 0;      ///< Along each side of a bin, or zero for about one per pixel.
  bool half_pixel = false;  ///< Pixels have their centres at halves. Otherwise a box is at least one wide.

  bool operator==(const PoolBoxes&) const = default;
};

/// (columns, image shape): adds up sliding blocks. [N, C * taps, blocks] gives [N, C, image shape...].
struct FoldBlocks {
  static const OpDef def;
  Window window;
  Shape block;

  bool operator==(const FoldBlocks&) const = default;
};

/// (boxes, scores, most, overlap, least score): non-maximum suppression, as ONNX has it. The last three may
/// be absent.
struct SuppressBoxes {
  static const OpDef def;
  bool centered = false;  ///< A box is its centre and size, rather than two corners.

  bool operator==(const SuppressBoxes&) const = default;
};

}  // namespace sardonyx
