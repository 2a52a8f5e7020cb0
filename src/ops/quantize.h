#pragma once

// The two conversions between real and quantized values. Their three inputs broadcast together. They are
// primitives only so that rules can see them: in the end `expand_quantizers` writes them as arithmetic.

#include "ir/builder.h"

namespace sardonyx {

/// (x, scale, zero): x / scale + zero, in zero's dtype. For an integer the quotient is rounded, ties to even,
/// and the result held to the range. The division has the precision of x and scale, which share a dtype.
struct Quantize {
  static const OpDef def;
  bool saturate = true;  ///< For an 8-bit float.

  bool operator==(const Quantize&) const = default;
};

/// (q, scale, zero): (q - zero) * scale, in float32 as is the scale.
struct Dequantize {
  static const OpDef def;
  bool operator==(const Dequantize&) const = default;
};

/// (q, table): each 8-bit element picks one of the table's 256 8-bit entries, by its bits as an unsigned
/// number.
struct ByteMap {
  static const OpDef def;
  bool operator==(const ByteMap&) const = default;
};

inline bool is_8_bit_integer(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

struct IntegerRange {
  int low;
  int high;
};
/// For an integer of up to 16 bits.
IntegerRange range_of(DType dtype);

Val quantize(Val x, Val scale, Val zero, bool saturate = true);
/// The scale is of any float type, and `zero` may be absent.
Val dequantize(Val q, Val scale, Val zero = {});

struct Quantized {
  Val values;
  Val scale;
  Val zero;
};
/// To uint8, with the scalar scale and zero point that just cover x and zero.
Quantized quantize_dynamically(Val x);

}  // namespace sardonyx
