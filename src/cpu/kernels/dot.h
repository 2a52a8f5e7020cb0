#pragma once

// Products that `gemm` is not made for.

#include <cstdint>

#include "sardonyx/dtype.h"

namespace sardonyx::cpu {

/// out[i] = the dot product of `x` and row i, for when a matrix would be used too little to repay packing it.
/// A result does not depend on the other rows. Denormals count as zero.
void dot_rows(const float* rows, int64_t stride, int64_t count, int64_t depth, const float* x, float* out);

/// A matrix with any strides, counted in elements.
struct StridedMatrix {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// c = a b, for floats and integers of 32 and 64 bits. Integers wrap.
void gemm_plain(DType dtype, int64_t rows, int64_t columns, int64_t depth, const StridedMatrix& a,
                const StridedMatrix& b, void* c, int64_t c_stride);

}  // namespace sardonyx::cpu
