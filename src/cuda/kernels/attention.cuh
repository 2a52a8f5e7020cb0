// Attention without the matrix of scores ever being in memory. A block has 64 queries of one head,
// 16 to a warp, and takes the keys 64 at a time, loading the next lot while it works on this one. Scores,
// maxima and sums are floats. In the tensor cores' layout a thread has rows `lane / 4` and 8 below, and in
// each group of 8 columns the two from `2 * (lane % 4)`.

#include "attention_products.cuh"

enum { UNGUARDED, GUARD_MASKED, GUARD_NAN };

/// A thread's part of a mask, for one lot of keys. Strides are for the batch, the head, the query and the
/// key.
template <class Element, bool PAIRED>
struct MaskPart {
  void read(const Element* mask, const I (&strides)[4], I batch, I head, I query, I key, const Args& a) {
    UNROLL for (int half = 0; half < 2; ++half) {
      const Element* row =
          mask + batch * strides[0] + head * strides[1] + min(query + 8 * half, a.queries - 1) * strides[2];
      UNROLL for (int group = 0; group < 8; ++group) {
        const I first = key + 8 * group;
        if constexpr (PAIRED) {
          pairs[group][half] = load<2>(row + min(first, a.keys - 2));
        } else {
          pairs[group][half] =
              generate<2>([&](int j) { return row[min(first + j, a.keys - 1) * strides[3]]; });
        }
      }
    }
  }
  auto operator()(int group, int i) const { return widen(pairs[group][i / 2][i % 2]); }

  Vec<Element, 2> pairs[8][2];
};

template <class Join>
float across_row(float x, Join join) {
  x = join(x, __shfl_xor_sync(~0u, x, 1));
  return join(x, __shfl_xor_sync(~0u, x, 2));
}

KERNEL attention(ARGS) {
  Tiles& tiles = *reinterpret_cast<Tiles*>(shared);
  const int lane = threadIdx.x % 32;
  const int warp_row = threadIdx.x / 32 * 16;
  I batch = blockIdx.x;
  const I first_query = peel(batch, a.query_blocks) * BLOCK;
  const I head = peel(batch, a.heads);
  const I query = first_query + warp_row + lane / 4;
  // Strides are for the batch, the position and the head.
  const T* q =
      a.q + a.starts[0] + batch * a.q_strides[0] + first_query * a.q_strides[1] + head * a.q_strides[2];
  const T* k = a.k + a.starts[1] + batch * a.k_strides[0] + a.key_sharers.quotient(head) * a.k_strides[2];
  const T* v = a.v + a.starts[2] + batch * a.v_strides[0] + a.value_sharers.quotient(head) * a.v_strides[2];
  await_inputs();

  // Positions are held to a range in which their sums cannot overflow and still compare the same.
  const auto held = [](i64 position, i64 low, i64 high) { return max(low, min(position, high)); };
  const i64 offset = HAS_OFFSETS ? held(a.offsets[batch * a.offsets_stride], -(1ll << 60), 1ll << 60) : 0;
  const I keys = HAS_COUNTS ? held(a.counts[batch * a.counts_stride], 0, a.keys) : a.keys;
  const auto first_seen = [&](I by) { return I(HAS_BEFORE ? held(offset + by - a.before, 0, keys) : 0); };
  const auto end_seen = [&](I by) { return I(HAS_AFTER ? held(offset + by + a.after + 1, 0, keys) : keys); };
  const I begin = first_seen(first_query) / BLOCK * BLOCK;
  const I end = end_seen(first_query + BLOCK - 1);

  const auto load_keys = [&](I first, int slot) {
    if (first < end) {
      tiles.k[slot].fill(k + first * a.k_strides[1], a.k_strides[1], keys - first);
      tiles.v[slot].fill(v + first * a.v_strides[1], a.v_strides[1], keys - first);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  if (begin < end) tiles.q.fill(q, a.q_strides[1], a.queries - first_query);
  load_keys(begin, 0);

  float results[PADDED_VALUE_SIZE / 8][4] = {};
  float most[2] = {-INFINITE, -INFINITE};
  float totals[2] = {};
  int slot = 0;
  for (I first = begin; first < end; first += BLOCK, slot ^= 1) {
    if (first > begin) __syncthreads();
    load_keys(first + BLOCK, slot ^ 1);
    const I key = first + 2 * (lane % 4);
    MaskPart<Bias, BIAS_PAIRED> bias;
    MaskPart<u8, KEEP_PAIRED> keep;
    if (HAS_BIAS) bias.read(a.bias, a.bias_strides, batch, head, query, key, a);
    if (HAS_KEEP) keep.read(a.keep, a.keep_strides, batch, head, query, key, a);
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
    if (first_query + warp_row >= a.queries) continue;

    // A last lot of at most 16 keys, as 197 tokens leave, costs a quarter.
    const auto attend = [&](auto groups) {
      constexpr int GROUPS = sizeof(groups);
      float scores[GROUPS][4] = {};
      score_keys(scores, tiles.q, tiles.k[slot]);

      const float scale = a.scale, softcap = a.softcap, fill = a.fill;
      const auto for_scores = [&](auto fn) {
        UNROLL for (int g = 0; g < GROUPS; ++g) { UNROLL for (int i = 0; i < 4; ++i) fn(scores[g][i], g, i); }
      };
      for_scores([&](float& score, int g, int i) {
        score *= scale;
        if (HAS_SOFTCAP) score = softcap * tanhf(score / softcap);
        if (HAS_KEEP && !keep(g, i)) score = fill;
        if (HAS_BIAS) score += bias(g, i);
      });
      if (first < first_seen(first_query + BLOCK - 1) || first + 8 * GROUPS > end_seen(first_query)) {
        const I low[2] = {first_seen(query) - key, first_seen(query + 8) - key};
        const I high[2] = {end_seen(query) - key, end_seen(query + 8) - key};
        for_scores([&](float& score, int g, int i) {
          if (8 * g + i % 2 < low[i / 2] || 8 * g + i % 2 >= high[i / 2]) score = -INFINITE;
        });
      }

      float base[2] = {most[0], most[1]};
      for_scores([&](float score, int, int i) { base[i / 2] = fmaxf(base[i / 2], score); });
      UNROLL for (int half = 0; half < 2; ++half) {
        const float highest = across_row(base[half], [](float x, float y) { return fmaxf(x, y); });
        base[half] = highest == -INFINITE ? 0 : highest;
        const float shrink = quick_exp2((most[half] - base[half]) * LOG2_E);
        most[half] = highest;
        totals[half] *= shrink;
        UNROLL for (int d = 0; d < PADDED_VALUE_SIZE / 4; ++d) results[d / 2][2 * half + d % 2] *= shrink;
      }
      for_scores([&](float& score, int, int i) {
        score = quick_exp2((score - base[i / 2]) * LOG2_E);
        totals[i / 2] += score;
      });

      add_values(results, scores, tiles.v[slot]);
    };
    if (end - first > 16) {
      attend(Vec<u8, 8>());
    } else {
      attend(Vec<u8, 2>());
    }
  }

  UNROLL for (int half = 0; half < 2; ++half) {
    const float total = across_row(totals[half], [](float x, float y) { return x + y; });
    if (query + 8 * half >= a.queries) continue;
    const bool zeros =
        (GUARD == GUARD_MASKED && most[half] == -INFINITE) || (GUARD == GUARD_NAN && !(total > 0));
    const float factor = 1 / total;
    const I row = ((batch * a.queries + query + 8 * half) * a.heads.value + head) * VALUE_SIZE;
    UNROLL for (int d = 0; d < PADDED_VALUE_SIZE / 8; ++d) {
      if (8 * d + 2 * (lane % 4) >= VALUE_SIZE) continue;
      emit(a, row + 8 * d + 2 * (lane % 4),
           generate<2>([&](int j) { return zeros ? 0 : results[d][2 * half + j] * factor; }));
    }
  }
}
