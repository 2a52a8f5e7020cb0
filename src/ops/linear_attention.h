#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// Attention whose past is a matrix S of [key size, value size] for each value head. For each token in turn:
///
///   S = decay * S                                     if there is a decay
///   S = S + k' (beta * (v - k S))  or else  S + k' v  if there is no beta
///   result = q S
///
/// All are float32. q, k and v are [batch, length, heads, size]; where one has fewer heads than another,
/// consecutive heads share. The outputs are the result, the last S and, on request, S after every token.
struct LinearAttention {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    // The rest may be absent.
    kState,  ///< [batch, value heads, key size, value size]
    kDecay,  ///< [batch, length, value heads, key size or 1]
    kBeta,   ///< [batch, length, value heads or 1]
  };

  static const OpDef def;
  bool keeps_states = false;

  bool operator==(const LinearAttention&) const = default;
};

}  // namespace sardonyx
