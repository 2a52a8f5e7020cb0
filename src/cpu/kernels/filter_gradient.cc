#include "cpu/kernels/filter_gradient.h"

#include "cpu/kernels/denormals.h"
#include "cpu/kernels/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/filter_gradient.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/winograd_transform-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using namespace tile;
using Scheme = Transform<3, kGradientTile>;

template <int kVectors>
void add_strip(const OuterProducts& p, int64_t column) {
  const Floats d;
  const int64_t a_stride = p.a_stride;
  const int64_t b_stride = p.b_stride;
  const int64_t c_stride = p.c_stride;
  for (int64_t row = 0; row < p.rows; row += kTileRows) {
    float* c = p.c + row * c_stride + column;
    Vector sums[kTileRows][kVectors];
    const float* a[kTileRows];
    SARDONYX_UNROLLED for (int r = 0; r < kTileRows; ++r) {
      a[r] = p.a + row + r;
      SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
      __builtin_prefetch(c + r * c_stride, 1);
    }
    const float* b = p.b + column;
    const int64_t end = p.depth * a_stride;
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < end; k += a_stride, b += b_stride)
        add_products(a, k, b, 0, sums);
    if (p.accumulate) add_matrix(c, c_stride, sums);
    SARDONYX_UNROLLED for (int r = 0; r < kTileRows; ++r) {
      SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v)
          hn::StoreU(sums[r][v], d, c + r * c_stride + v * kLanes);
    }
  }
}

void outer_products(const OuterProducts& p) {
  const FlushDenormals flush;
  int64_t column = 0;
  for (; column + kWidth <= p.columns; column += kWidth) add_strip<kPanelVectors>(p, column);
  if constexpr (kPanelVectors > 2) {
    for (; column + 2 * kLanes <= p.columns; column += 2 * kLanes) add_strip<2>(p, column);
  }
  if (column < p.columns) add_strip<1>(p, column);
}

/// Applies a transform of kFrom values to kTo across, and then down.
template <int kFrom, int kTo, void (*kTransform)(const Vector*, Vector*), class Source>
HWY_INLINE void transform_square(Source source, int64_t channels, float* to, int64_t stride) {
  const Floats d;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector half[kFrom][kTo];
    Vector line[kFrom];
    _Pragma("GCC unroll 1") for (int y = 0; y < kFrom; ++y) {
      SARDONYX_UNROLLED for (int x = 0; x < kFrom; ++x) line[x] =
          hn::LoadU(d, source(y * kFrom + x) + channel);
      kTransform(line, half[y]);
    }
    _Pragma("GCC unroll 1") for (int x = 0; x < kTo; ++x) {
      Vector done[kTo];
      SARDONYX_UNROLLED for (int y = 0; y < kFrom; ++y) line[y] = half[y][x];
      kTransform(line, done);
      SARDONYX_UNROLLED for (int y = 0; y < kTo; ++y)
          hn::StoreU(done[y], d, to + (y * kTo + x) * stride + channel);
    }
  }
}

void patch_points(const float* const* pixels, int64_t channels, float* points, int64_t stride) {
  transform_square<kGradientPatch, kGradientPatch, Scheme::input>([&](int i) { return pixels[i]; }, channels,
                                                                  points, stride);
}

void tile_points(const float* const* pixels, int64_t channels, float* points, int64_t stride) {
  transform_square<kGradientTile, kGradientPatch, Scheme::weights>([&](int i) { return pixels[i]; }, channels,
                                                                   points, stride);
}

void taps_of_points(const float* points, int64_t stride, int64_t channels, float* taps) {
  transform_square<kGradientPatch, 3, Scheme::output>([&](int i) { return points + i * stride; }, channels,
                                                      taps, channels);
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(outer_products);
HWY_EXPORT(patch_points);
HWY_EXPORT(tile_points);
HWY_EXPORT(taps_of_points);

void add_outer_products(const OuterProducts& products) { HWY_DYNAMIC_DISPATCH(outer_products)(products); }

void transform_patch(const float* const* pixels, int64_t channels, float* points, int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(patch_points)(pixels, channels, points, point_stride);
}

void transform_gradient_tile(const float* const* pixels, int64_t channels, float* points,
                             int64_t point_stride) {
  HWY_DYNAMIC_DISPATCH(tile_points)(pixels, channels, points, point_stride);
}

void transform_to_taps(const float* points, int64_t point_stride, int64_t channels, float* taps) {
  HWY_DYNAMIC_DISPATCH(taps_of_points)(points, point_stride, channels, taps);
}

}  // namespace sardonyx::cpu
#endif
