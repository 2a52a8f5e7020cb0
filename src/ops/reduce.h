#pragma once

#include "ir/builder.h"
#include "ops/axes.h"

namespace sardonyx {

/// The reduced axes stay, with size 1. An empty axis gives the identity, and NaN propagates.
struct Reduce {
  enum class Kind : uint8_t { kSum, kMean, kProduct, kMin, kMax };

  static const OpDef def;
  Kind kind = Kind::kSum;
  Axes axes;  ///< Sorted.

  std::string describe() const;
  bool operator==(const Reduce&) const = default;
};

/// Keeps the axes, with size 1. A negative axis counts from the end, and with no axes the result is `x`.
Val reduce(Reduce::Kind kind, Val x, const Axes& axes);
inline Val sum_keep(Val x, const Axes& axes) { return reduce(Reduce::Kind::kSum, x, axes); }
inline Val mean_keep(Val x, const Axes& axes) { return reduce(Reduce::Kind::kMean, x, axes); }
inline Val max_keep(Val x, const Axes& axes) { return reduce(Reduce::Kind::kMax, x, axes); }

}  // namespace sardonyx
