#pragma once

// Exact scalar conversion for every float type narrower than float32.

#include <cstdint>

#include "sardonyx/dtype.h"

namespace sardonyx {

inline bool is_narrow_float(DType dtype) { return is_float(dtype) && bit_width(dtype) < 32; }

float decode_narrow(DType dtype, uint16_t bits);

/// Rounds to nearest, ties to even. Past the largest finite value the result is that value if `saturate` is
/// set or the type has no other choice, else infinity or, failing that, NaN. float8e8m0 has no sign and no
/// zero: it rounds the magnitude, ties up, and treats values below its range as it does those above.
uint16_t encode_narrow(DType dtype, double value, bool saturate);

}  // namespace sardonyx
