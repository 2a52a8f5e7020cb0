#pragma once

// Half of what a Relu gives is zero, and in deep layers of trained networks more. This product skips those
// elements of A. Its tile is a single row by eight to twelve vectors; a bit mask lists the row's other
// elements, and each picks its row of B from a piece that stays in the L1 cache. That takes a load for every
// multiply-add, which pays once about a third of A is zero.
//
// The sums keep their order, so with a finite B the result is exactly that of `gemm`. Only the time depends
// on the data.

#include "cpu/kernels/gemm.h"

namespace sardonyx::cpu {

/// As `gemm`, for a finite float32 B in packed panels. It samples A, and skips its zeros if that is quicker.
void gemm_skipping_zeros(const Gemm& product);

}  // namespace sardonyx::cpu
