#include "base/narrow_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/check.h"

namespace sardonyx {
namespace {

constexpr int kAbsent = -1;
constexpr int kPowerBias = 127;  // of float8e8m0, whose code is an exponent alone
constexpr int kPowerNan = 0xFF;

/// Codes are given without the sign bit. Where `nan` equals the sign bit, it stands in place of minus zero.
struct Encoding {
  int mantissa_bits;
  int bias;
  int largest;
  int infinity;
  int nan;
};

Encoding encoding_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return {10, 15, 0x7BFF, 0x7C00, 0x7E00};
    case DType::kBFloat16: return {7, 127, 0x7F7F, 0x7F80, 0x7FC0};
    case DType::kFloat8E4M3FN: return {3, 7, 0x7E, kAbsent, 0x7F};
    case DType::kFloat8E4M3FNUZ: return {3, 8, 0x7F, kAbsent, 0x80};
    case DType::kFloat8E5M2: return {2, 15, 0x7B, 0x7C, 0x7E};
    case DType::kFloat8E5M2FNUZ: return {2, 16, 0x7F, kAbsent, 0x80};
    case DType::kFloat6E2M3: return {3, 1, 0x1F, kAbsent, kAbsent};
    case DType::kFloat6E3M2: return {2, 3, 0x1F, kAbsent, kAbsent};
    case DType::kFloat4E2M1: return {1, 1, 0x7, kAbsent, kAbsent};
    default: fail(ErrorCode::kInternal, "{} is not a narrow float", dtype);
  }
}

uint16_t encode_power(double value, bool saturate) {
  if (std::isnan(value)) return kPowerNan;
  int exponent = 0;
  const double fraction = std::frexp(std::fabs(value), &exponent);  // in [0.5, 1)
  int code = exponent - (fraction < 0.75 ? 1 : 0) + kPowerBias;
  if (std::isinf(value)) code = kPowerNan;
  if (value == 0) code = -1;
  const int held = std::clamp(code, 0, kPowerNan - 1);
  return static_cast<uint16_t>(saturate || held == code ? held : kPowerNan);
}

}  // namespace

float decode_narrow(DType dtype, uint16_t bits) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (dtype == DType::kFloat8E8M0) return bits == kPowerNan ? kNan : std::ldexp(1.0F, bits - kPowerBias);

  const Encoding encoding = encoding_of(dtype);
  const int sign_bit = 1 << (bit_width(dtype) - 1);
  const int code = bits & (sign_bit - 1);
  const float sign = (bits & sign_bit) != 0 ? -1.0F : 1.0F;
  if (encoding.nan == sign_bit && bits == sign_bit) return kNan;
  if (code == encoding.infinity) return sign * std::numeric_limits<float>::infinity();
  if (code > encoding.largest) return std::copysign(kNan, sign);

  const int exponent = std::max(code >> encoding.mantissa_bits, 1);
  const int significand = code - ((exponent - 1) << encoding.mantissa_bits);
  return sign *
         std::ldexp(static_cast<float>(significand), exponent - encoding.bias - encoding.mantissa_bits);
}

uint16_t encode_narrow(DType dtype, double value, bool saturate) {
  if (dtype == DType::kFloat8E8M0) return encode_power(value, saturate);

  const Encoding encoding = encoding_of(dtype);
  const int sign_bit = 1 << (bit_width(dtype) - 1);
  const int sign = std::signbit(value) ? sign_bit : 0;
  if (std::isnan(value)) {
    return static_cast<uint16_t>(encoding.nan == kAbsent ? sign ^ sign_bit : sign | encoding.nan);
  }

  // Codes count up in steps of one unit in the last place, so a carry out of the mantissa is right too.
  const double magnitude = std::min(std::fabs(value), std::numeric_limits<double>::max());
  const int exponent = magnitude == 0 ? 1 : std::max(std::ilogb(magnitude) + encoding.bias, 1);
  const double steps =
      std::nearbyint(std::ldexp(magnitude, encoding.mantissa_bits + encoding.bias - exponent));
  int code = ((exponent - 1) << encoding.mantissa_bits) + static_cast<int>(steps);
  if (code > encoding.largest) {
    const int beyond = encoding.infinity != kAbsent ? encoding.infinity : encoding.nan;
    code = saturate || beyond == kAbsent ? encoding.largest : beyond;
  }
  if (code == 0 && encoding.nan == sign_bit) return 0;
  return static_cast<uint16_t>(sign | code);
}

}  // namespace sardonyx
