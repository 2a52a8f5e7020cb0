#pragma once

#include "ir/builder.h"

namespace sardonyx {

/// (a, codes, scales, zero points): [..., depth] times a constant matrix whose weights are
/// (code - zero point) * scale, with a scale and a zero point for each block along the depth.
///
/// `codes` is uint8 [columns, blocks * block * bits / 8], packed from the low bits up, and `scales` is
/// [columns, blocks]. The zero points are like the scales, or packed like the codes with each column starting
/// a new byte, or absent for the middle of the range.
struct BlockMatMul {
  enum Input : uint8_t { kRows, kCodes, kScales, kZeroPoints };

  static const OpDef def;
  int64_t depth = 0;
  int64_t block = 32;        ///< A power of two, from 16 up.
  int bits = 4;              ///< 2, 4 or 8.
  bool rounds_rows = false;  ///< `a` may be rounded to 8 bits, block by block.

  std::string describe() const;
  bool operator==(const BlockMatMul&) const = default;
};

}  // namespace sardonyx
