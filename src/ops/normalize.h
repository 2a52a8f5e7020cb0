#pragma once

#include "ir/builder.h"

namespace sardonyx {

// Neither primitive takes doubles: the functions at the end spell those out.

struct Softmax {
  static const OpDef def;
  int axis = 0;
  bool log = false;

  std::string describe() const { return (log ? "log axis=" : "axis=") + std::to_string(axis); }
  bool operator==(const Softmax&) const = default;
};

/// (x, scale, bias): each row along the last axis, less its mean, over sqrt(variance + epsilon). Scale and
/// bias have a row's shape, or are absent.
struct LayerNorm {
  static const OpDef def;
  double epsilon = 0;
  bool centered = true;  ///< False keeps the mean, which is RMS normalization.

  std::string describe() const { return centered ? "" : "rms"; }
  bool operator==(const LayerNorm&) const = default;
};

/// A negative axis counts from the end.
Val softmax(Val x, int axis, bool log = false);
Val layer_norm(Val x, Val scale, Val bias, double epsilon, bool centered = true);

}  // namespace sardonyx
