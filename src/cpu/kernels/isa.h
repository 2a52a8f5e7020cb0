#pragma once

// Kernels are compiled once for each instruction set by Highway, and chosen as they are called.

#include <string_view>

namespace sardonyx::cpu {

/// Picks the best instruction set that the CPU has and that SARDONYX_MAX_ISA allows (scalar, sse4, avx2,
/// avx512 or neon). It must be called before any kernel; only the first call has an effect.
void select_isa();

/// The one that was picked, such as "AVX2".
std::string_view isa_name();

}  // namespace sardonyx::cpu
