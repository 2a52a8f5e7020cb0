#pragma once

// Products with weights of 2, 4 or 8 bits that have a scale for each block along the depth.
//
// The codes stay as models store them, in 32-bit words along the depth, and the words lie in the panels of
// gemm.h as if they were floats. So each lane of a vector belongs to one column, and no sum crosses lanes.
// The zero point comes out of a block's sum: scale * (sum(x * code) - zero point * sum(x)).

#include <cstdint>

#include "cpu/kernels/gemm.h"

namespace sardonyx::cpu {

/// From some panel on.
struct BlockWeights {
  Panels codes;        ///< [words, columns]
  Panels scales;       ///< [blocks, columns]
  Panels zero_points;  ///< Like the scales or, if `packed_zero_points`, like the codes. No data means the
                       ///< middle.
  bool packed_zero_points = false;
  int bits = 4;
  int64_t block = 32;
  int64_t blocks = 0;

  BlockWeights from(int64_t column) const {
    BlockWeights rest = *this;
    rest.codes = codes.from(0, column);
    rest.scales = scales.from(0, column);
    if (zero_points.data != nullptr) rest.zero_points = zero_points.from(0, column);
    return rest;
  }
};

/// Writes `depth` rows of one panel as floats, from row `first`, which is a multiple of 16. It may fill them
/// up to a multiple of 16.
void dequantize_panel(const BlockWeights& weights, int64_t first, int64_t depth, float* panel);

/// How the rows are readied for a product that reads the codes as they are.
enum class RowForm : uint8_t {
  kFloats,  ///< Exact. It is quicker than dequantizing for a few rows.
  kBytes,  ///< Rounded to 8 bits, with a scale for each 32 or fewer. For 4-bit weights, if `has_byte_rows()`.
};
bool has_byte_rows();

/// The floats that a readied row takes.
int64_t readied_size(const BlockWeights& weights, RowForm form);
/// False if the row has a NaN, an infinity or a number so large that the form cannot take it.
bool ready_row(const BlockWeights& weights, RowForm form, const float* row, int64_t depth, float* readied);
/// c = rows * weights. With kFloats, a product of one row adds up in another order than those of more.
void multiply_readied(const BlockWeights& weights, RowForm form, const float* readied, int64_t rows,
                      int64_t columns, float* c, int64_t c_stride);

}  // namespace sardonyx::cpu
