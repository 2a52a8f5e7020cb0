#pragma once

#include "ir/builder.h"
#include "ops/window.h"

namespace sardonyx {

/// Sums up each window of a channels-last tensor, [N, spatial..., C]. NaN propagates. A pool over whole
/// axes is a Reduce instead.
struct Pool {
  enum class Kind : uint8_t {
    kMax,   ///< Padding takes no part.
    kMean,  ///< Of the elements inside the input.
    /// Counts padding as zeros. What `ceil_mode` adds past it counts only on a dilated axis: ONNX's
    /// conformance cases have it so there, and PyTorch's way elsewhere.
    kPaddedMean,
    kSum,
  };
  /// For kMax, a second output of int64s: the place of each first maximum in the flattened channels-first
  /// input, [N, C, spatial...], where kColumnMajor takes the spatial axes in reverse.
  enum class Indices : uint8_t { kNone, kRowMajor, kColumnMajor };

  static const OpDef def;
  Kind kind = Kind::kMax;
  Shape taps;  ///< The window's size on each spatial axis.
  Window window;
  Indices indices = Indices::kNone;

  std::string describe() const;
  bool operator==(const Pool&) const = default;
};

}  // namespace sardonyx
