#pragma once

// Reductions over the middle axis of [outer, length, columns], for float32, double, int32 and int64, and the
// two extremes for uint8 too.

#include <cstdint>

#include "base/chain.h"

namespace sardonyx::cpu {

struct FoldShape {
  int64_t outer;
  int64_t length;
  int64_t columns;
  int64_t stride;  ///< Between the elements of a column. The outer slices are `length * stride` apart.
};

struct FoldCall {
  FoldShape shape;
  const void* in;
  void* out;          ///< [outer, columns]
  bool continues;     ///< `out` has the result of earlier rows. Only where the stride is more than one.
  double factor = 1;  ///< A sum of floats multiplies each element by this.
};

using Fold = void (*)(const FoldCall&);

/// `fn` is kAdd, kMul, kMin or kMax.
Fold find_fold(Math fn, DType dtype);

inline constexpr int64_t kMostSearchColumns = 512;

/// Finds the place of the first or the last extreme, where NaN counts as one. The length is below 2^31.
using Search = void (*)(const FoldShape& shape, const void* in, bool last, int64_t* out);

/// `fn` is kMin or kMax, and the dtype is not uint8.
Search find_search(Math fn, DType dtype);

}  // namespace sardonyx::cpu
