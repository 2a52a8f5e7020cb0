#pragma once

// What attention does to the scores between its two products.

#include <cstdint>
#include <span>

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

struct ScoreRow {
  float* scores;
  int64_t count;
  MaskRow mask;
  float sum;
};

/// Turns each row of q k' into exp(score - the greatest score), and sets its sum: zero if no score is above
/// minus infinity, and NaN if the softmax is. It may overwrite a row up to the next whole vector.
void weigh_scores(std::span<ScoreRow> rows, const ScoreRule& rule);

/// Row r of the dense matrix `from`, times `factors[r]`, goes to `to[r]`.
void scale_rows(const float* from, const float* factors, int64_t rows, int64_t size, float* const* to);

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
