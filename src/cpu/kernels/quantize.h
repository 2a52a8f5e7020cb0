#pragma once

// The loops round an integer product: making its bytes, and finishing its sums.

#include <cstddef>
#include <cstdint>

#include "cpu/kernels/integer_gemm.h"

namespace sardonyx::cpu {

/// Takes a number of steps to a byte: clamped, rounded with ties to even, and moved by `zero`. The bounds
/// keep the result in the byte's range. NaN gives the low one.
struct Rounding {
  float low = 0;
  float high = 0;
  int zero = 0;
  uint8_t flip = 0;  ///< 0x80 for a signed byte, and otherwise zero.
};

void quantize_bytes(const float* x, int64_t count, float scale, Rounding rounding, uint8_t* out);

/// `table` has 256 entries. `out` may be `x`.
void look_up_bytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* out);

/// The stages of an IntegerProduct after its sums, for a strip. The true sum is
/// sums[r][c] + column_terms[c] - weight_zeros[c] * row_sums[r].
struct StripFinish {
  enum class Stage : uint8_t { kSum, kReal, kQuantized, kTotal };

  alignas(64) int32_t column_terms[kStripColumns];
  alignas(64) int32_t weight_zeros[kStripColumns];
  alignas(64) float scales[kStripColumns];
  alignas(64) float biases[kStripColumns];
  const int32_t* row_sums = nullptr;  ///< Null if the weights' zeros are zero.

  Stage last = Stage::kSum;
  Rounding rounding;
  float y_scale = 1;
  float addend_scale = 1;
  int addend_zero = 0;
  float total_scale = 1;
  Rounding total_rounding;

  const uint8_t* addend = nullptr;  ///< It may be `out`.
  std::byte* out = nullptr;
  int64_t stride = 0;  ///< Of both, in elements.
};

/// `sums` is aligned, and its rows are kStripColumns apart.
void finish_strip(const StripFinish& finish, const int32_t* sums, int64_t rows, int64_t columns);

/// A strip of a depthwise convolution.
struct DepthwiseStrip {
  const uint8_t* const* pixels;  ///< For each row, one input pixel for each tap.
  int64_t rows;
  int64_t taps;
  int64_t channel;  ///< The first.
  int64_t columns;
  bool is_signed;
  const int32_t* weights;  ///< [taps, kStripColumns], aligned.
};

void sum_depthwise(const DepthwiseStrip& strip, int32_t* sums);

}  // namespace sardonyx::cpu
