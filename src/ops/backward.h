#pragma once

// The primitives that only training needs, where other primitives would be much slower.

#include "ops/conv.h"
#include "ops/pool.h"

namespace sardonyx {

/// (x, shape), of one rank: x summed over the axes where the shape has 1. It serves where only the bind can
/// tell which those are, and mostly finds none.
struct SumTo {
  static const OpDef def;
  bool operator==(const SumTo&) const = default;
};

/// (x, dy, the weights' shape): the gradient of a Conv's weights.
struct ConvFilterGradient {
  static const OpDef def;
  Window window;
  int64_t groups = 1;

  std::string describe() const { return window.describe(); }
  bool operator==(const ConvFilterGradient&) const = default;
};

/// (x, y, dy): the gradient of a Pool's input. A maximum's goes to the first place that has it.
struct PoolGradient {
  static const OpDef def;
  Pool pool;

  std::string describe() const { return pool.describe(); }
  bool operator==(const PoolGradient&) const = default;
};

/// (a, b, a0, b0): the sum of (a - a0) * (b - b0) over all axes but the last, in one pass. a and b have one
/// shape, and a0 and b0 that of a row.
struct Comoment {
  static const OpDef def;
  bool operator==(const Comoment&) const = default;
};

/// (x, dy, scale) gives the gradients of a LayerNorm's x, scale and bias. The scale is never absent.
struct LayerNormGradient {
  static const OpDef def;
  double epsilon = 0;
  bool centered = true;

  bool operator==(const LayerNormGradient&) const = default;
};

}  // namespace sardonyx
