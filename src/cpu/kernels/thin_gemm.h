#pragma once

#include "cpu/kernels/gemm.h"

namespace sardonyx::cpu {

inline constexpr int64_t kThinColumns = 4;
inline constexpr int64_t kThinDepth = 512;

/// As `gemm`, for a float32 B of so few columns that they would leave a vector mostly empty. Vectors run
/// along the depth instead, so the sums have another order. All the segments together are at most kThinDepth
/// deep.
void thin_gemm(const Gemm& product);

}  // namespace sardonyx::cpu
