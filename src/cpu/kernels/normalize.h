#pragma once

// Softmax and layer normalization on float32. In each, `out` may be `x`.

#include <cstdint>

namespace sardonyx::cpu {

void softmax_rows(const float* x, int64_t rows, int64_t length, bool log, float* out);

inline constexpr int64_t kMostSoftmaxColumns = 256;
/// Down each of `columns` adjacent columns, whose `length` elements lie `stride` apart.
void softmax_columns(const float* x, int64_t length, int64_t columns, int64_t stride, bool log, float* out);

struct RowNorm {
  int64_t length;
  float epsilon;
  bool centered;
  const float* scale;  ///< Null for none, as for the bias.
  const float* bias;
};

void normalize_rows(const RowNorm& norm, const float* x, int64_t rows, float* out);

}  // namespace sardonyx::cpu
