#pragma once

// What the attention-like operators of all domains share.

#include "onnx/import.h"
#include "ops/elementwise.h"

namespace sardonyx::onnx {

/// [batch, length, heads * size] as [batch, length, heads, size].
Val split_heads(Val x, int64_t heads);
/// Between [batch, length, heads, size] and [batch, heads, length, size].
Val swap_heads_and_length(Val x);

struct Scaled {
  Val q;
  double scale;
};
/// `scale` if given, else 1 / sqrt(q's last size). Where only a run knows that size, q is scaled instead.
Scaled with_default_scale(Val q, std::optional<double> scale);

/// Rotary position embedding. It turns pairs from the first `2 * cos.dim(-1)` elements of x's last axis:
/// either neighbours, if `interleaved`, or one from each half. `cos` and `sin` have x's rank, and broadcast
/// against its other axes.
Val rotate_pairs(Val x, Val cos, Val sin, bool interleaved);

inline Val plus_optional(Val x, Val addend) { return addend ? x + addend : x; }

/// The outputs of com.microsoft's Attention, from the projection that holds q, k and v side by side.
Vals attend_to_projection(const Import& n, Val all, Val mask, Val past, Val bias);

}  // namespace sardonyx::onnx
