#pragma once

#include <cstddef>

#include "base/check.h"

namespace sardonyx {

/// Twice NumPy's limit, as some operators split each axis in two. It bounds the work that is quadratic in a
/// rank.
inline constexpr size_t kMostAxes = 128;

inline void check_rank(size_t rank) {
  require(rank <= kMostAxes, "a tensor would have {} axes, and the limit is {}", rank, kMostAxes);
}

}  // namespace sardonyx
