#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// (a, b): [..., M, K] times [..., K, N], with the leading axes broadcast. Both have rank 2 or more, and
/// hold floats or integers of at least 32 bits. A back end's lowering may leave b in 16-bit floats beside a
/// float32 a.
struct MatMul {
  static const OpDef def;
  bool transpose_a = false;  ///< Its last two axes are swapped.
  bool transpose_b = false;

  std::string describe() const { return std::string(transpose_a ? "T" : "N") + (transpose_b ? "T" : "N"); }
  bool operator==(const MatMul&) const = default;
};

/// (x, weights, groups): each row of x, [M, K], times those of the matrices [G, K, N] that its row of
/// `groups`, int64 [M, S], picks. The result is [M, S, N].
struct GroupedMatMul {
  static const OpDef def;
  bool transpose_weights = false;

  bool operator==(const GroupedMatMul&) const = default;
};

/// NumPy's matmul, which takes vectors and narrower integers too.
Val matmul(Val a, Val b);

}  // namespace sardonyx
