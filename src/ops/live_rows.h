#pragma once

// The primitives with which a batch of padded sequences is computed without its padding. A row is one
// position of one sequence, and rows are numbered through the whole batch.

#include "ir/builder.h"

namespace sardonyx {

/// The numbers of the rows that can reach an output, in order, as int64s. A row cannot if attention gives it
/// a weight of exactly zero as a key, for every query, and nothing else reads it. Where the inputs' shapes
/// are not those of such a batch, every row is live.
struct LiveRows {
  enum Input : uint8_t {
    kSizes,        ///< int64 [2]: the number of sequences, and their length.
    kBias,         ///< Attention's, or absent.
    kKeep,         ///< Attention's, or absent. What it does not keep is filled with at most `kShut`.
    kFirstFactor,  ///< Each further input is float32 [sequences, length, ...]; a row of it that is not zero
                   ///< is live.
  };
  /// Beside a score above `kOpen`, one at or below `kShut` has a weight of zero, whatever the keys are.
  static constexpr double kShut = -1e30;
  static constexpr double kOpen = -1e20;

  static const OpDef def;
  /// So many rows at the start and at the end of each sequence are live in any case.
  int64_t leading = 0;
  int64_t trailing = 0;

  bool operator==(const LiveRows&) const = default;
};

/// (x, rows): [sequences, length, ...] to [1, live rows, ...].
struct PackRows {
  static const OpDef def;
  bool operator==(const PackRows&) const = default;
};

/// (packed, rows, sizes): the way back, with zeros in the other rows.
struct UnpackRows {
  static const OpDef def;
  bool operator==(const UnpackRows&) const = default;
};

}  // namespace sardonyx
