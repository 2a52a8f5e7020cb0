#include "cpu/kernels/thin_gemm.h"

#include <algorithm>

#include "cpu/kernels/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/thin_gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using namespace tile;

/// `columns` is B transposed. Rows past the end repeat the last one.
template <int kRows, int kColumns>
HWY_INLINE void dot_rows(const Gemm& g, int64_t row, const float* columns, Vector (&sums)[kRows][kColumns]) {
  const Floats d;
  const int64_t depth = g.depth;
  // The last vector overlaps the one before it, and leaves out the lanes that they share.
  const auto shared = hn::FirstN(d, static_cast<size_t>(kLanes - depth % kLanes));
  for (int64_t segment = 0; segment < g.segments; ++segment, columns += depth) {
    const float* a[kRows];
    SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) a[r] =
        row_of(g, std::min(row + r, g.rows - 1), segment);
    const auto add = [&](int64_t k, auto keep) HWY_ATTR {
      SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
        const Vector elements = keep(hn::LoadU(d, a[r] + k));
        SARDONYX_UNROLLED for (int n = 0; n < kColumns; ++n) {
          sums[r][n] = hn::MulAdd(elements, keep(hn::LoadU(d, columns + n * kThinDepth + k)), sums[r][n]);
        }
      }
    };
    int64_t k = 0;
    _Pragma("GCC unroll 1") for (; k + kLanes <= depth; k += kLanes)
        add(k, [](Vector x) HWY_ATTR { return x; });
    if (k < depth) add(depth - kLanes, [&](Vector x) HWY_ATTR { return hn::IfThenZeroElse(shared, x); });
  }
}

template <int kRows, int kColumns>
void multiply_columns(const Gemm& g) {
  alignas(64) float columns[kColumns * kThinDepth];
  for (int64_t k = 0; k < g.segments * g.depth; ++k) {
    for (int n = 0; n < kColumns; ++n) columns[n * kThinDepth + k] = g.b.data[k * g.b.row_stride + n];
  }
  const Finish finish = g.finish;
  for (int64_t row = 0; row < g.rows; row += kRows) {
    Vector sums[kRows][kColumns];
    SARDONYX_UNROLLED for (auto& own : sums) std::fill_n(own, kColumns, hn::Zero(Floats()));
    dot_rows(g, row, columns, sums);
    SARDONYX_UNROLLED for (int r = 0; r < kRows; ++r) {
      if (row + r == g.rows) break;
      float* c = g.c + (row + r) * g.c_stride;
      SARDONYX_UNROLLED for (int n = 0; n < kColumns; ++n) {
        float sum = hn::GetLane(hn::SumOfLanes(Floats(), sums[r][n]));
        if (g.accumulate) sum += c[n];
        if (finish.bias != nullptr) sum += finish.bias[n];
        if (finish.residual != nullptr) sum += finish.residual[(row + r) * finish.residual_stride + n];
        c[n] = std::min(std::max(sum, finish.low), finish.high);
      }
    }
  }
}

void multiply_thin(const Gemm& g) {
  if (g.depth < kLanes || g.a_offsets != nullptr) return gemm(g);
  const FlushDenormals flush;
  switch (g.columns) {
    case 1: return multiply_columns<6, 1>(g);
    case 2: return multiply_columns<4, 2>(g);
    case 3: return multiply_columns<3, 3>(g);
    default: return multiply_columns<2, 4>(g);
  }
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(multiply_thin);

void thin_gemm(const Gemm& product) { HWY_DYNAMIC_DISPATCH(multiply_thin)(product); }

}  // namespace sardonyx::cpu
#endif
