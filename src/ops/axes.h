#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "sardonyx/small_vector.h"

namespace sardonyx {

/// In a primitive's attributes, axes are never negative.
using Axes = SmallVector<int>;

/// first, first + 1, ..., last - 1.
Axes axis_range(int first, int last);
/// In the given order, with negative ones counted from the end. Throws if one is missing or named twice.
Axes normalize_axes(std::span<const int64_t> axes, int rank);
Axes sorted(Axes axes);
bool contains(const Axes& axes, int axis);
/// The permutation that undoes `permutation`.
Axes inverse(const Axes& permutation);
std::string to_string(const Axes& axes);

}  // namespace sardonyx
