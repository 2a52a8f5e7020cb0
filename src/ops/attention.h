#pragma once

#include <array>
#include <limits>

#include "ir/builder.h"

namespace sardonyx {

/// softmax(scores) v for each head, where, in this order:
///
///   scores = scale * q k'
///   scores = softcap * tanh(scores / softcap)     unless softcap is zero
///   scores = keep ? scores : fill
///   scores = scores + bias
///
/// Keys outside a query's window, or past the key count, then score minus infinity.
///
/// q is [batch, queries, heads, size], k is [batch, keys, kv heads, size] and v is [batch, keys, kv heads,
/// value size], just as projections give them. The result is always [batch, queries, heads, value size].
/// Consecutive heads share a kv head. Otherwise batch, heads, queries and keys broadcast between all the
/// inputs, except that v has every key. No input is of float64: `attention` composes that from other
/// primitives.
struct Attention {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    // The rest may be absent.
    kBias,       ///< Of q's dtype and rank 4, broadcast to [batch, heads, queries, keys].
    kKeep,       ///< Bools of rank 4, broadcast likewise.
    kKeyCounts,  ///< int64 [batch or 1], held to the keys that there are.
    kOffsets,    ///< int64 [batch or 1]: the position of the first query among the keys. Zero if absent.
    kLengths,    ///< int64 [2]: the lengths of k and of v, which are buffers with spare room past those.
  };
  /// Which rows of the softmax become zeros instead of NaN.
  enum class Guard : uint8_t {
    kNone,
    kMasked,  ///< Those where the scores, or the masks alone, are all minus infinity.
    kNaN,     ///< All.
  };

  static const OpDef def;
  double scale = 1;
  double softcap = 0;
  double fill = -std::numeric_limits<double>::infinity();
  /// How many keys a query sees before and after its own position, or -1 for all. Causal is `after = 0`.
  int64_t before = -1;
  int64_t after = -1;
  Guard guard = Guard::kNone;
  /// For q, k and v: it is [batch, heads, length, size] instead, as caches are.
  std::array<bool, 3> heads_first{};

  int length_axis(size_t input) const { return heads_first.at(input) ? 2 : 1; }
  int head_axis(size_t input) const { return heads_first.at(input) ? 1 : 2; }
  std::string describe() const;
  bool operator==(const Attention&) const = default;
};

struct AttentionInputs {
  Val q, k, v, bias, keep, key_counts, offsets;
};

/// `bias` and `keep` may have a lower rank.
Val attention(const Attention& attrs, const AttentionInputs& inputs);

/// Keys or values with each head repeated, to have as many as `q`. Both have their heads first.
Val repeat_heads(Val x, Val q);

/// The stages of attention, spelled out in other primitives, for operators that expose them.
struct AttentionStages {
  Val scaled, capped, masked, weights;  ///< [batch, heads, queries, keys]
  Val result;
};
AttentionStages attention_by_stages(const Attention& attrs, const AttentionInputs& inputs);

}  // namespace sardonyx
