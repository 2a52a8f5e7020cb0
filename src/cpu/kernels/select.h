#pragma once

// The loops that work out which elements to take.

#include <cstddef>
#include <cstdint>

namespace sardonyx::cpu {

/// Adds `size` to each negative index. Returns whether all the positions lie in [0, size).
bool resolve_indices(const int64_t* indices, int64_t count, int64_t size, int64_t* positions);
bool resolve_indices(const int32_t* indices, int64_t count, int64_t size, int64_t* positions);

/// The first i from `begin` on where x[i] > bound or x[i] is NaN, or else `end`. With `below`, x[i] < bound.
int64_t find_beyond(const float* x, int64_t begin, int64_t end, float bound, bool below);

int64_t count_true(const uint8_t* flags, int64_t count);
/// Writes where the flags that are not zero stand, and returns their number.
int64_t find_true(const uint8_t* flags, int64_t count, int64_t* positions);

}  // namespace sardonyx::cpu
