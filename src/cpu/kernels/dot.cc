#include "cpu/kernels/dot.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cpu/kernels/denormals.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/dot.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Two sums for each row, so that four rows keep the multiply-add units busy.
template <int kRows>
HWY_INLINE void dot_some_rows(const float* rows, int64_t stride, int64_t depth, const float* x, float* out) {
  const hn::ScalableTag<float> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  hn::Vec<decltype(d)> sums[kRows][2];
  for (auto& pair : sums) pair[0] = pair[1] = hn::Zero(d);
  int64_t k = 0;
  for (; k + 2 * kLanes <= depth; k += 2 * kLanes) {
    const auto first = hn::LoadU(d, x + k);
    const auto second = hn::LoadU(d, x + k + kLanes);
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      sums[r][0] = hn::MulAdd(hn::LoadU(d, rows + r * stride + k), first, sums[r][0]);
      sums[r][1] = hn::MulAdd(hn::LoadU(d, rows + r * stride + k + kLanes), second, sums[r][1]);
    }
  }
#pragma GCC unroll 4
  for (int r = 0; r < kRows; ++r) {
    const float* row = rows + r * stride;
    int64_t rest = k;
    if (rest + kLanes <= depth) {
      sums[r][0] = hn::MulAdd(hn::LoadU(d, row + rest), hn::LoadU(d, x + rest), sums[r][0]);
      rest += kLanes;
    }
    float sum = hn::GetLane(hn::SumOfLanes(d, hn::Add(sums[r][0], sums[r][1])));
    for (; rest < depth; ++rest) sum += row[rest] * x[rest];
    out[r] = sum;
  }
}

void dot_all_rows(const float* rows, int64_t stride, int64_t count, int64_t depth, const float* x,
                  float* out) {
  const FlushDenormals flush;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) dot_some_rows<4>(rows + i * stride, stride, depth, x, out + i);
  for (; i < count; ++i) dot_some_rows<1>(rows + i * stride, stride, depth, x, out + i);
}

template <class T>
struct PlainTile {
  using Tag = hn::ScalableTag<T>;
  static constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Tag()));
  static constexpr int64_t kWidth = 2 * kLanes;
  // An integer product takes registers of its own.
  static constexpr int64_t kRows = std::is_floating_point_v<T> ? 6 : 4;

  static HWY_INLINE void multiply(const T* const (&a)[kRows], int64_t step, const T* panel, int64_t depth,
                                  T* result) {
    const Tag d;
    hn::Vec<Tag> sums[kRows][2];
#pragma GCC unroll 6
    for (auto& pair : sums) pair[0] = pair[1] = hn::Zero(d);
    for (int64_t k = 0; k < depth; ++k, panel += kWidth) {
      const hn::Vec<Tag> weights[] = {hn::LoadU(d, panel), hn::LoadU(d, panel + kLanes)};
#pragma GCC unroll 12
      for (int i = 0; i < 2 * kRows; ++i) {
        const auto element = hn::Set(d, a[i / 2][k * step]);
        if constexpr (std::is_floating_point_v<T>) {
          sums[i / 2][i % 2] = hn::MulAdd(element, weights[i % 2], sums[i / 2][i % 2]);
        } else {
          sums[i / 2][i % 2] = hn::Add(hn::Mul(element, weights[i % 2]), sums[i / 2][i % 2]);
        }
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < 2 * kRows; ++i) hn::StoreU(sums[i / 2][i % 2], d, result + i * kLanes);
  }
};

// The scheme of `gemm` at its simplest. Past the edges a tile repeats the last row or column.
template <class T>
void multiply_as(int64_t rows, int64_t columns, int64_t depth, const StridedMatrix& a, const StridedMatrix& b,
                 T* c, int64_t c_stride) {
  constexpr int64_t kRows = PlainTile<T>::kRows;
  constexpr int64_t kWidth = PlainTile<T>::kWidth;
  constexpr int64_t kDepth = 256;
  for (int64_t first = 0; first == 0 || first < depth; first += kDepth) {
    const int64_t count = std::min(kDepth, depth - first);
    for (int64_t column = 0; column < columns; column += kWidth) {
      const int64_t width = std::min(kWidth, columns - column);
      const T* from = static_cast<const T*>(b.data) + first * b.row_stride + column * b.column_stride;
      T panel[kDepth * kWidth];
      for (int64_t k = 0; k < count; ++k, from += b.row_stride) {
        if (width == kWidth && b.column_stride == 1) {
          std::memcpy(panel + k * kWidth, from, kWidth * sizeof(T));
        } else {
          for (int64_t n = 0; n < kWidth; ++n)
            panel[k * kWidth + n] = from[std::min(n, width - 1) * b.column_stride];
        }
      }
      for (int64_t row = 0; row < rows; row += kRows) {
        const T* starts[kRows];
        for (int64_t r = 0; r < kRows; ++r) {
          starts[r] = static_cast<const T*>(a.data) + std::min(row + r, rows - 1) * a.row_stride +
                      first * a.column_stride;
        }
        T sums[kRows * kWidth];
        PlainTile<T>::multiply(starts, a.column_stride, panel, count, sums);
        for (int64_t r = 0; r < std::min(kRows, rows - row); ++r) {
          T* to = c + (row + r) * c_stride + column;
          if (first == 0 && width == kWidth) {
            std::memcpy(to, sums + r * kWidth, kWidth * sizeof(T));
          } else {
            for (int64_t n = 0; n < width; ++n) to[n] = (first == 0 ? 0 : to[n]) + sums[r * kWidth + n];
          }
        }
      }
    }
  }
}

void multiply_plain(DType dtype, int64_t rows, int64_t columns, int64_t depth, const StridedMatrix& a,
                    const StridedMatrix& b, void* c, int64_t c_stride) {
  if (dtype == DType::kFloat64) {
    multiply_as(rows, columns, depth, a, b, static_cast<double*>(c), c_stride);
  } else if (dtype == DType::kFloat32) {
    multiply_as(rows, columns, depth, a, b, static_cast<float*>(c), c_stride);
  } else if (element_size(dtype) == sizeof(uint64_t)) {
    multiply_as(rows, columns, depth, a, b, static_cast<uint64_t*>(c), c_stride);
  } else {
    multiply_as(rows, columns, depth, a, b, static_cast<uint32_t*>(c), c_stride);
  }
}

}  // namespace
}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(dot_all_rows);
HWY_EXPORT(multiply_plain);

void dot_rows(const float* rows, int64_t stride, int64_t count, int64_t depth, const float* x, float* out) {
  HWY_DYNAMIC_DISPATCH(dot_all_rows)(rows, stride, count, depth, x, out);
}

void gemm_plain(DType dtype, int64_t rows, int64_t columns, int64_t depth, const StridedMatrix& a,
                const StridedMatrix& b, void* c, int64_t c_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_plain)(dtype, rows, columns, depth, a, b, c, c_stride);
}

}  // namespace sardonyx::cpu
#endif
