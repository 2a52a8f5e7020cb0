#pragma once

// The loops of a convolution's weight gradient, which is a sum over pixels of outer products: a pixel of dy
// times the patch of x under it. For 3x3 taps that sum is itself a convolution, with 3x3 outputs and a 4x4
// piece of dy as the filter, so Winograd's F(3x3, 4x4) takes 36 products where the direct way takes 144.

#include <cstdint>

namespace sardonyx::cpu {

/// c[r][n] (+)= the sum over k of a[k][r] * b[k][n], on the GEMM's tile. `rows` is a multiple of kTileRows
/// and `columns` of `vector_width()`.
struct OuterProducts {
  int64_t rows, columns, depth;
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t b_stride;
  float* c;
  int64_t c_stride;
  bool accumulate;
};
void add_outer_products(const OuterProducts& products);

inline constexpr int64_t kGradientTile = 4;
inline constexpr int64_t kGradientPatch = 6;
inline constexpr int64_t kGradientPoints = kGradientPatch * kGradientPatch;

/// 6x6 pixels of x, or 4x4 of dy, to 36 points each of `channels`, which is a multiple of `vector_width()`.
void transform_patch(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
void transform_gradient_tile(const float* const* pixels, int64_t channels, float* points,
                             int64_t point_stride);
/// 36 sums to 9 taps, each of `channels`.
void transform_to_taps(const float* points, int64_t point_stride, int64_t channels, float* taps);

}  // namespace sardonyx::cpu
