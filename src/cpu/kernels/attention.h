#pragma once

// What attention does to a row of scores between its two products.

#include <cstdint>

namespace sardonyx::cpu {

/// One query's masks, from some key on. Either may be null.
struct MaskRow {
  const float* bias = nullptr;
  const uint8_t* keep = nullptr;

  MaskRow from(int64_t key) const {
    return {bias != nullptr ? bias + key : nullptr, keep != nullptr ? keep + key : nullptr};
  }
  /// What the masks make of one score.
  float applied(float score, int64_t key, float fill) const {
    if (keep != nullptr && keep[key] == 0) score = fill;
    return bias != nullptr ? score + bias[key] : score;
  }
};

/// As in ops/attention.h.
struct ScoreRule {
  float scale = 1;
  float softcap = 0;
  float fill = 0;
};

/// Turns q k' into exp(score - the greatest score), and returns the sum of those: zero if all scores are
/// minus infinity, and NaN if the softmax is. It may overwrite the row up to the next whole vector.
float weigh_scores(float* row, int64_t count, const ScoreRule& rule, const MaskRow& mask);

/// to = factor * from.
void scale_row(const float* from, float factor, int64_t count, float* to);

/// The greatest magnitude in a matrix, or NaN if it holds one.
float largest_magnitude(const float* rows, int64_t stride, int64_t count, int64_t size);

struct KeyRange {
  int64_t first = 0;
  int64_t end = 0;

  int64_t count() const { return end - first; }
};

/// `keys` without those at either end to which the masks give at most `level`.
KeyRange without_masked_ends(KeyRange keys, const MaskRow& mask, float fill, float level);

}  // namespace sardonyx::cpu
