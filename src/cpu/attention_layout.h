#pragma once

#include "cpu/kernels/attention.h"
#include "ops/attention.h"
#include "runtime/step.h"

namespace sardonyx::cpu::attending {

/// The query rows that go through the softmax together.
inline constexpr int64_t kBlockRows = 24;

/// An operand's strides, which are zero along an axis that is broadcast.
struct Strides {
  int64_t batch = 0, head = 0, row = 0;
  int64_t heads_per_head = 1;  // of the result, for each of its own

  Strides() = default;
  Strides(const Operand& x, int head_axis, int64_t heads) : heads_per_head(heads / x.dim(head_axis)) {
    const auto along = [&](int axis) { return x.dim(axis) == 1 ? 0 : x.size_between(axis + 1, 4); };
    batch = along(0);
    head = along(head_axis);
    row = along(3 - head_axis);
  }
  int64_t at(int64_t sequence, int64_t result_head, int64_t position = 0) const {
    return sequence * batch + (head == 0 ? 0 : result_head / heads_per_head * head) + position * row;
  }
};

/// What attention decides at bind time.
struct Layout {
  explicit Layout(Binding& b);

  bool is_packed;  // a PackedAttention, whose sequences have at most `queries` rows
  Attention attrs;
  ScoreRule rule;
  int64_t packed_rows, sequences, queries, heads, keys, size, value_size;
  Strides q, k, v, bias, keep;
  bool has_bias, has_keep;
  bool spreads_bias = false, spreads_keep = false;  // one element stands for all keys
  int64_t key_counts, offsets;                      // how many there are
  int64_t group;                                    // the heads of a task
  int64_t parts;                                    // the tasks that share a group's blocks
  int64_t tasks, grain;
  bool packs_keys, packs_values;
  int64_t score_stride;
  size_t key_scratch, value_scratch, score_scratch, result_scratch, mask_scratch;
};

}  // namespace sardonyx::cpu::attending
