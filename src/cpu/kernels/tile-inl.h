// The register tile of the matrix product, for the kernels that run it in loops of their own. Highway
// includes this file once for each target.

#if defined(SARDONYX_CPU_KERNELS_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_CPU_KERNELS_TILE_INL_H
#undef SARDONYX_CPU_KERNELS_TILE_INL_H
#else
#define SARDONYX_CPU_KERNELS_TILE_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/vector_math-inl.h"

#define SARDONYX_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE::tile {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr int kLanes = static_cast<int>(hn::MaxLanes(Floats()));
// With 16 registers a tile has 6 x 2 sums, 2 vectors of B and a broadcast; with 32 it has 6 x 4 sums.
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kWidth = kPanelVectors * kLanes;

HWY_INLINE const float* row_of(const Gemm& g, int64_t row, int64_t segment) {
  return g.a_segments != nullptr ? g.a_segments[row * g.segments + segment] : g.a + row * g.a_stride;
}

template <int kRows, int kVectors>
HWY_INLINE void add_products(const float* const (&a)[kRows], int64_t k, const Vector (&weights)[kVectors],
                             Vector (&sums)[kRows][kVectors]) {
  SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
    const Vector element = hn::Set(Floats(), a[r][k]);
    SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::MulAdd(element, weights[v], sums[r][v]);
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void add_products(const float* const (&a)[kRows], int64_t k, const float* b, int64_t panel_stride,
                             Vector (&sums)[kRows][kVectors]) {
  Vector weights[kVectors];
  SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
    weights[v] = hn::LoadU(Floats(), b + v / kPanelVectors * panel_stride + v % kPanelVectors * kLanes);
  }
  add_products(a, k, weights, sums);
}

template <int kRows, int kVectors>
HWY_INLINE void add_matrix(const float* from, int64_t stride, Vector (&sums)[kRows][kVectors]) {
  SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r, from += stride) {
    SARDONYX_UNROLLED for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::Add(sums[r][v], hn::LoadU(Floats(), from + v * kLanes));
    }
  }
}

/// A maximum takes the same unit as a multiply-add, so a Relu goes without its upper bound.
template <class V, int kCount>
HWY_INLINE void clamp_all(float lowest, float highest, V (&sums)[kCount]) {
  const V low = vec::constant<V>(lowest);
  SARDONYX_UNROLLED for (V& sum : sums) sum = vec::at_least(sum, low);
  if (highest == vec::kInfinity) return;
  const V high = vec::constant<V>(highest);
  SARDONYX_UNROLLED for (V& sum : sums) sum = vec::at_most(sum, high);
}

template <int kRows, int kVectors>
HWY_INLINE void clamp_all(float lowest, float highest, Vector (&sums)[kRows][kVectors]) {
  SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) clamp_all(lowest, highest, sums[r]);
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE::tile
HWY_AFTER_NAMESPACE();

#endif
