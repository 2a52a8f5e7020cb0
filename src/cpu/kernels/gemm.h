#pragma once

// The one matrix product, C = A B in float32, on one thread. MatMul, the convolutions, attention and the
// recurrent cells cut their work into blocks and call it.
//
// B lies in panels of `panel_width()` columns, so that a tile reads it as one stream:
//
//        B, 3 x 6         in panels of 4
//      a b c d e f        a b c d  g h i j  m n o p | e f 0 0  k l 0 0  q r 0 0
//      g h i j k l
//      m n o p q r
//
// A is never packed. A tile of up to 6 rows by one panel stays in registers while each element of A is
// broadcast from where it lies. Every element of C is one running sum in the order of depth, so neither the
// cut into blocks nor a cut in depth (see `accumulate`) changes a bit of the result.

#include <cstdint>
#include <limits>

#include "base/integer.h"
#include "sardonyx/dtype.h"

namespace sardonyx::cpu {

/// The rows of a full tile. Blocks are best cut at multiples of it.
inline constexpr int64_t kTileRows = 6;

/// 16 on AVX2 and NEON, 64 on AVX-512, 8 on SSE4. Blocks must be cut at multiples of it.
int64_t panel_width();
/// The floats in one vector, which divides `panel_width()`.
int64_t vector_width();
/// Whether B may hold 16-bit floats on this CPU.
bool gemm_takes_narrow();

/// B. Element (k, n) is at `data[n / width * panel_stride + k * row_stride + n % width]`.
struct Panels {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t panel_stride = 0;
  /// Packed panels may hold float16 or bfloat16, which is widened in registers. Strides still count floats.
  DType dtype = DType::kFloat32;

  /// What `pack_rows` and `pack_columns` make of a matrix of this depth.
  static Panels packed(const float* data, int64_t depth) {
    const int64_t width = panel_width();
    return {data, width, depth * width};
  }
  /// A row-major matrix where it lies. Each row must be readable up to a multiple of `vector_width()`.
  static Panels in_place(const float* data, int64_t stride) { return {data, stride, panel_width()}; }
  /// The part from (k, column) on. `column` must start a panel.
  Panels from(int64_t k, int64_t column) const {
    return {data + column / panel_width() * panel_stride + k * row_stride, row_stride, panel_stride, dtype};
  }
};

/// The floats that a packed matrix takes.
inline int64_t packed_size(int64_t depth, int64_t columns) {
  return depth * round_up(columns, panel_width());
}

/// Packs element (k, n) from `source[k * stride + n]`, and fills the last panel up with zeros. To pack a
/// matrix piece by piece, offset `packed` and keep `panel_stride`, which is its whole depth times the width.
void pack_rows(const float* source, int64_t stride, int64_t depth, int64_t columns, float* packed,
               int64_t panel_stride);
/// The same from `source[n * stride + k]`.
void pack_columns(const float* source, int64_t stride, int64_t depth, int64_t columns, float* packed,
                  int64_t panel_stride);

/// What is done to a sum before it leaves its register: clamp(sum + bias + residual). NaN stays NaN.
struct Finish {
  const float* bias = nullptr;      ///< One for each column.
  const float* residual = nullptr;  ///< One for each element. It may be C itself.
  int64_t residual_stride = 0;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool clamps() const {
    return low != -std::numeric_limits<float>::infinity() || high != std::numeric_limits<float>::infinity();
  }
  /// For the block that starts at this element.
  Finish from(int64_t row, int64_t column) const {
    return {bias != nullptr ? bias + column : nullptr,
            residual != nullptr ? residual + row * residual_stride + column : nullptr, residual_stride, low,
            high};
  }
};

/// Strides count floats. Nothing needs to be aligned, and but for B nothing is touched outside its bounds.
struct Gemm {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;  ///< Of one segment. It may be zero.

  const float* a = nullptr;
  int64_t a_stride = 0;
  /// In place of `a`: row r is made of `segments` runs of `depth` floats, the s-th of which starts at
  /// `a_segments[r * segments + s]`. A convolution points these at its window's pixels, or at zeros.
  const float* const* a_segments = nullptr;
  int64_t segments = 1;
  /// If set, element k of a segment lies `a_offsets[k]` from its start. B must then be packed float32.
  const int32_t* a_offsets = nullptr;

  Panels b;  ///< Of `segments * depth` rows.

  float* c = nullptr;
  int64_t c_stride = 0;
  bool accumulate = false;  ///< The sums start from C, not from zero.
  Finish finish;

  /// Each panel is prefetched during the one before it. This is what to prefetch during the last: the first
  /// panel of the thread's next product, if known.
  const float* next_b = nullptr;
};

/// Goes panel by panel, and down all rows for each, so A should fit the L2 cache. Denormals count as zero.
void gemm(const Gemm& product);

}  // namespace sardonyx::cpu
