#pragma once

// x86 multiplies int16s about 1.6 times as fast as floats. A row of A, or a column of B, is scaled to a
// length of just under sqrt(2^31) and rounded. By Cauchy and Schwarz no dot product of two such vectors
// leaves the int32 range, whatever their depth. The error, relative to the product of their lengths over
// sqrt(depth), is about sqrt(depth) * 1e-5.
//
// `gemm` takes them with `Panels::dtype` int16, as matrices whose "floats" are pairs. Its depth counts pairs,
// and the scales lie just past that depth, in each row of A and each panel. It cannot accumulate or take
// segments.

#include <cstdint>

#include "base/integer.h"

namespace sardonyx::cpu {

/// The floats that a rounded row takes: its pairs, and its scale.
inline int64_t rounded_size(int64_t depth) { return ceil_div(depth, 2) + 1; }

/// Rounds dense rows, of at least 64 elements. One with a NaN or a magnitude past 1e37 gets the scale NaN,
/// and one with none above 1e-30 the scale zero.
void round_rows(const float* rows, int64_t count, int64_t depth, float* rounded, int64_t rounded_stride);

/// Whether `gemm` takes rounded operands on this CPU, which it does where they are quicker.
bool gemm_takes_rounded();

}  // namespace sardonyx::cpu
