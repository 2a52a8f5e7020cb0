#pragma once

#include <cstdint>

namespace sardonyx::cpu {

/// `copy_runs` may read and write this many floats past the end of a run.
inline constexpr int64_t kRunSlack = 8;

/// Copies `count` short runs of `length` floats, in whole vectors. Strides count floats.
void copy_runs(const float* from, int64_t from_stride, int64_t length, int64_t count, float* to,
               int64_t to_stride);

}  // namespace sardonyx::cpu
