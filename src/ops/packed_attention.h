#pragma once

#include "ops/attention.h"

namespace sardonyx {

/// Self-attention among the live rows of each sequence (see live_rows.h). It has Attention's inputs, without
/// key counts, offsets and lengths, but q, k, v and the result are packed: [1, live rows, heads, size]. The
/// masks are those of the whole batch.
struct PackedAttention {
  enum Input : uint8_t {
    kRows = Attention::kLengths + 1,  ///< What LiveRows gives.
    kSizes,                           ///< int64 [2]: the number of sequences, and their length.
  };

  static const OpDef def;
  Attention attention;

  std::string describe() const { return attention.describe(); }
  bool operator==(const PackedAttention&) const = default;
};

}  // namespace sardonyx
