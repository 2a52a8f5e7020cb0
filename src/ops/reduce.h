#pragma once

#include "base/chain.h"
#include "ir/builder.h"
#include "ops/axes.h"

namespace sardonyx {

/// The reduced axes stay, with size 1. An empty axis gives the identity, and NaN propagates. Here and below,
/// integers are int32 or int64; Reduce also finds the extremes of uint8 and bool, and means only of floats.
/// The functions at the end take every numeric dtype.
struct Reduce {
  enum class Kind : uint8_t { kSum, kMean, kProduct, kMin, kMax };

  static const OpDef def;
  Kind kind = Kind::kSum;
  Axes axes;  ///< Sorted.

  std::string describe() const;
  bool operator==(const Reduce&) const = default;
};

/// A Reduce of a chain's result, which is never stored. The node's inputs are the chain's.
struct MapReduce {
  static const OpDef def;
  Chain chain;
  Reduce reduce;

  std::string describe() const { return to_string(chain) + " " + reduce.describe(); }
  bool operator==(const MapReduce&) const = default;
};

/// The int64 place of the extreme along an axis, which stays with size 1. NaN counts as the extreme.
struct ArgExtreme {
  static const OpDef def;
  int axis = 0;
  bool largest = true;
  bool last = false;  ///< Among equals.

  bool operator==(const ArgExtreme&) const = default;
};

/// Running totals along an axis.
struct Cumulate {
  enum class Kind : uint8_t { kSum, kProduct, kLogSumExp };

  static const OpDef def;
  Kind kind = Kind::kSum;
  int axis = 0;
  bool exclusive = false;  ///< Each total leaves out its own element.
  bool reverse = false;

  bool operator==(const Cumulate&) const = default;
};

/// Keeps the axes, with size 1. A negative axis counts from the end, and with no axes the result is `x`.
Val reduce(Reduce::Kind kind, Val x, const Axes& axes);
inline Val sum_keep(Val x, const Axes& axes) { return reduce(Reduce::Kind::kSum, x, axes); }
inline Val mean_keep(Val x, const Axes& axes) { return reduce(Reduce::Kind::kMean, x, axes); }
inline Val max_keep(Val x, const Axes& axes) { return reduce(Reduce::Kind::kMax, x, axes); }

/// What to divide floats by, so that sums of their squares neither overflow nor vanish. It keeps the axes.
Val safe_unit(Val x, const Axes& axes);
/// Keeps the axes. Narrow floats give float32.
Val euclidean_norm(Val x, const Axes& axes);
Val arg_extreme(Val x, const ArgExtreme& op);
Val cumulate(Val x, const Cumulate& op);

}  // namespace sardonyx
