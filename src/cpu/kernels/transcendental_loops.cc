// Powers, remainders and the transcendental functions that vector_math-inl.h lacks. Each has a vector form
// for the arguments that are common, and leaves the other lanes to libm.

#include <cmath>

#include "cpu/kernels/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/transcendental_loops.cc"
#include <hwy/foreach_target.h>
// Per-target headers come after it.
#include <hwy/contrib/math/math-inl.h>

#include "cpu/kernels/loop-inl.h"
#include "cpu/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE {
namespace {

using V = Floats;
constexpr FloatTag kTag;

HWY_INLINE V number(float value) { return vec::constant<V>(value); }

/// Lanes of `result` where `covered` is zero are replaced by `exact(a, b)`.
template <class W, class Exact>
HWY_NOINLINE W patch(W result, W covered, W a, W b, Exact exact) {
  constexpr hn::DFromV<W> d;
  std::array<std::array<hn::TFromV<W>, hn::MaxLanes(d)>, 4> lanes;
  hn::StoreU(result, d, lanes[0].data());
  hn::StoreU(covered, d, lanes[1].data());
  hn::StoreU(a, d, lanes[2].data());
  hn::StoreU(b, d, lanes[3].data());
  for (size_t i = 0; i < lanes[0].size(); ++i) {
    if (lanes[1][i] == 0) lanes[0][i] = exact(lanes[2][i], lanes[3][i]);
  }
  return hn::LoadU(d, lanes[0].data());
}

template <class W, class Mask, class Exact>
HWY_INLINE W where_covered(Mask covered, W result, W a, W b, Exact exact) {
  if (HWY_LIKELY(hn::AllTrue(hn::DFromV<W>(), covered))) return result;
  return patch(result, hn::IfThenElseZero(covered, vec::constant<W>(1)), a, b, exact);
}

/// `result` where low <= x <= high, and `exact(x)` elsewhere.
template <class W, class T = hn::TFromV<W>>
HWY_INLINE W within(W x, hn::TFromV<W> low, hn::TFromV<W> high, W result,
                    hn::TFromV<W> (*exact)(hn::TFromV<W>)) {
  const auto covered = hn::And(hn::Ge(x, vec::constant<W>(low)), hn::Le(x, vec::constant<W>(high)));
  return where_covered(covered, result, x, x, [=](T a, T) { return exact(a); });
}

/// x - n * pi, with pi in pieces whose products are exact up to kLargestAngle.
constexpr float kLargestAngle = HWY_NATIVE_FMA ? 1e6F : 6000.0F;
HWY_INLINE V less_half_turns(V x, V n) {
  if constexpr (HWY_NATIVE_FMA) {
    x = hn::NegMulAdd(n, number(3.14159274F), x);
    return hn::NegMulAdd(n, number(-3.43024902e-15F), hn::NegMulAdd(n, number(-8.74227766e-08F), x));
  }
  x = hn::NegMulAdd(n, number(0.000967502593994140625F), hn::NegMulAdd(n, number(3.140625F), x));
  return hn::NegMulAdd(n, number(5.12668830e-12F), hn::NegMulAdd(n, number(1.50990672e-07F), x));
}

/// sin(x + phase * pi), for a phase of 0 or 1/2.
HWY_INLINE V shifted_sine(V x, float phase) {
  const V rounder = number(0x1.8p23F);
  const V rounded = hn::MulAdd(x, number(0.318309886F), number(phase)) + rounder;
  const V r = less_half_turns(x, rounded - rounder - number(phase));
  const V p = vec::polynomial(r * r, 1.0F, -0.166666597F, 0.00833306648F, -0.000198096022F, 2.60578054e-06F);
  const auto odd = hn::ShiftLeft<31>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded));
  return hn::Xor(r * p, hn::BitCast(kTag, odd));
}

HWY_INLINE V expm1(V x) {
  const V series =
      x * vec::polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), number(0.5F)), series, vec::exp(x) - number(1));
}

HWY_INLINE V cosh(V x) {
  const V half = number(0.5F) * vec::exp_no_overflow(hn::Abs(x));
  return half + number(0.25F) / half;
}

HWY_INLINE V sinh(V x) {
  const V half = number(0.5F) * vec::exp_no_overflow(hn::Abs(x));
  const V series = x * vec::polynomial(x * x, 1.0F, 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), number(1)), series, hn::CopySign(half - number(0.25F) / half, x));
}

HWY_INLINE V asinh(V x) {
  const V square = x * x;
  return hn::CopySign(
      vec::log1p_of_positive(hn::Abs(x) + square / (number(1) + hn::Sqrt(square + number(1)))), x);
}

HWY_INLINE V acosh(V x) {
  return vec::log1p_of_positive(x - number(1) + hn::Sqrt((x - number(1)) * (x + number(1))));
}

HWY_INLINE V atanh(V x) {
  const V size = hn::Abs(x);
  return hn::CopySign(number(0.5F) * vec::log1p_of_positive((size + size) / (number(1) - size)), x);
}

/// 2^(y * log2 x) for normal x > 0. The exponent of x is kept apart from the logarithm of its mantissa, and
/// the whole part of their product is taken off before it is rounded, so the error grows only with y.
HWY_INLINE V power(V x, V y) {
  const hn::RebindToSigned<FloatTag> di;
  const auto bits = hn::BitCast(di, x);
  const auto exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(di, 0x3F3504F3)));
  const V whole = hn::ConvertTo(kTag, exponent);
  const V mantissa = hn::BitCast(kTag, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const V s = (mantissa - number(1)) / (mantissa + number(1));
  const V log2 =
      s * vec::polynomial(s * s, 2.88539008F, 0.961796694F, 0.577078016F, 0.412198583F, 0.3205989F);
  const V n = hn::Round(y * (whole + log2));
  const V y_high = hn::And(y, hn::BitCast(kTag, hn::Set(di, -4096)));  // its product with `whole` is exact
  const V rest = hn::MulAdd(y, log2, hn::MulAdd(y - y_high, whole, hn::MulSub(y_high, whole, n)));
  const V fraction = vec::polynomial(rest, 1.0F, 0.693147182F, 0.240226507F, 0.0555041087F, 0.00961812911F,
                                     0.00133335581F, 0.000154035304F);
  // Out of range gives NaN, which the caller leaves to libm.
  const V scale = vec::detail::power_of_two(n + number(vec::detail::kRounder));
  return hn::IfThenElse(hn::Lt(hn::Abs(n), number(126)), fraction * scale, number(vec::kNan));
}

HWY_INLINE V general_power(V x, V y) {
  const V size = hn::Abs(x);
  const auto integral = hn::Eq(hn::Round(y), y);
  const auto odd = hn::And(integral, hn::Ne(hn::Round(y * number(0.5F)), y * number(0.5F)));
  const auto zero = hn::And(hn::Eq(x, number(0)), hn::Gt(y, number(0)));
  V result = hn::IfThenZeroElse(zero, power(size, y));
  result = hn::IfThenElse(odd, hn::CopySignToAbs(result, x), result);
  const auto normal = hn::And(hn::Ge(size, number(0x1p-126F)), hn::Lt(size, number(vec::kInfinity)));
  const auto real = hn::And(hn::Or(integral, hn::Gt(x, number(0))), hn::Eq(result, result));
  const auto covered = hn::Or(zero, hn::And(hn::And(normal, real), hn::Le(hn::Abs(y), number(16))));
  return where_covered(covered, result, x, y, ::powf);
}

/// Small whole powers are products, so that those of integers are exact.
HWY_INLINE V pow(V x, V y) {
  const auto square = hn::Eq(y, number(2));
  if (hn::AllTrue(kTag, square)) return x * x;
  const auto small = hn::And(hn::Eq(hn::Round(y), y), hn::Le(hn::Abs(y - number(4)), number(4)));
  const auto root = hn::And(hn::Eq(y, number(0.5F)), hn::Gt(x, number(0)));
  if (hn::AllFalse(kTag, hn::Or(small, root))) return general_power(x, y);

  const hn::RebindToSigned<FloatTag> di;
  const auto count = hn::ConvertTo(di, hn::IfThenElseZero(small, y));
  V product = number(1);
  V factor = x;
  for (int bit = 1; bit <= 8; bit *= 2, factor = factor * factor) {
    product =
        hn::IfThenElse(hn::RebindMask(kTag, hn::TestBit(count, hn::Set(di, bit))), product * factor, product);
  }
  if (hn::AllTrue(kTag, small)) return product;
  if (hn::AllTrue(kTag, root)) return hn::Sqrt(x);
  return hn::IfThenElse(small, product, hn::IfThenElse(root, hn::Sqrt(x), general_power(x, y)));
}

/// Exact where a fused multiply-add is there and the quotient is small enough to be at most one too large.
template <class W, class T = hn::TFromV<W>>
HWY_INLINE W fmod(W a, W b) {
  const W divisor = hn::Abs(b);
  const W quotient = hn::Floor(hn::Abs(a) / divisor);
  const W rest = hn::NegMulAdd(quotient, divisor, hn::Abs(a));
  const W result = hn::CopySign(hn::IfThenElse(hn::Lt(rest, vec::constant<W>(0)), rest + divisor, rest), a);
  const W limit = vec::constant<W>(HWY_NATIVE_FMA ? 1 / std::numeric_limits<T>::epsilon() : 2);
  return where_covered(hn::And(hn::Lt(quotient, limit), hn::Eq(rest, rest)), result, a, b,
                       [](T x, T y) { return std::fmod(x, y); });
}

template <class W>
HWY_INLINE W mod(W a, W b) {
  const W rest = fmod(a, b);
  const auto opposed = hn::Lt(hn::Xor(rest, hn::And(b, vec::constant<W>(-0.0F))), vec::constant<W>(0));
  return hn::CopySign(hn::IfThenElse(opposed, rest + b, rest), b);
}

Loop double_loop(Math fn) {
  static constexpr hn::ScalableTag<double> d;
  using W = hn::Vec<decltype(d)>;
  switch (fn) {
    case Math::kExp:
      return unary_loop<16, double>([](W x) HWY_ATTR { return within(x, -700, 700, hn::Exp(d, x), ::exp); });
    case Math::kLog:
      return unary_loop<16, double>([](W x)
                                        HWY_ATTR { return within(x, 1e-300, 1e300, hn::Log(d, x), ::log); });
    case Math::kTanh:
      return unary_loop<20, double>(
          [](W x) HWY_ATTR { return within(x, -1e300, 1e300, hn::Tanh(d, x), ::tanh); });
    case Math::kSigmoid:
      return unary_loop<20, double>([](W x) HWY_ATTR {
        return hn::Set(d, 1) / (hn::Set(d, 1) + within(hn::Neg(x), -700, 700, hn::Exp(d, hn::Neg(x)), ::exp));
      });
    case Math::kSin:
      return unary_loop<16, double>([](W x) HWY_ATTR { return within(x, -1e4, 1e4, hn::Sin(d, x), ::sin); });
    case Math::kCos:
      return unary_loop<16, double>([](W x) HWY_ATTR { return within(x, -1e4, 1e4, hn::Cos(d, x), ::cos); });
    case Math::kFmod: return binary_loop<8, double>([](W a, W b) HWY_ATTR { return fmod(a, b); });
    case Math::kMod: return binary_loop<8, double>([](W a, W b) HWY_ATTR { return mod(a, b); });
    default: return {};
  }
}

}  // namespace

Loop find_transcendental_loop(Math fn, DType dtype) {
  if (dtype != DType::kFloat32) return dtype == DType::kFloat64 ? double_loop(fn) : Loop();
  constexpr float kAngle = kLargestAngle;
  constexpr float kBelowOne = 0.99999994F;
  switch (fn) {
    case Math::kSin:
      return unary_loop<6>([](V x)
                               HWY_ATTR { return within(x, -kAngle, kAngle, shifted_sine(x, 0), ::sinf); });
    case Math::kCos:
      return unary_loop<6>(
          [](V x) HWY_ATTR { return within(x, -kAngle, kAngle, shifted_sine(x, 0.5F), ::cosf); });
    case Math::kTan:
      return unary_loop<12>([](V x) HWY_ATTR {
        return within(x, -kAngle, kAngle, shifted_sine(x, 0) / shifted_sine(x, 0.5F), ::tanf);
      });
    case Math::kAsin:
      return unary_loop<8>([](V x) HWY_ATTR { return within(x, -1, 1, hn::Asin(kTag, x), ::asinf); });
    case Math::kAcos:
      return unary_loop<8>([](V x) HWY_ATTR { return within(x, -1, 1, hn::Acos(kTag, x), ::acosf); });
    case Math::kAtan:
      return unary_loop<8>([](V x) HWY_ATTR { return within(x, -1e30F, 1e30F, hn::Atan(kTag, x), ::atanf); });
    case Math::kSinh: return unary_loop<9>([](V x) HWY_ATTR { return within(x, -88, 88, sinh(x), ::sinhf); });
    case Math::kCosh: return unary_loop<6>([](V x) HWY_ATTR { return within(x, -88, 88, cosh(x), ::coshf); });
    case Math::kAsinh:
      return unary_loop<12>([](V x) HWY_ATTR { return within(x, -1e18F, 1e18F, asinh(x), ::asinhf); });
    case Math::kAcosh:
      return unary_loop<12>([](V x) HWY_ATTR { return within(x, 1, 1e18F, acosh(x), ::acoshf); });
    case Math::kAtanh:
      return unary_loop<10>([](V x)
                                HWY_ATTR { return within(x, -kBelowOne, kBelowOne, atanh(x), ::atanhf); });
    case Math::kExpm1: return unary_loop<9>([](V x) HWY_ATTR { return expm1(x); });
    case Math::kPow: return binary_loop<8>([](V x, V y) HWY_ATTR { return pow(x, y); });
    case Math::kFmod: return binary_loop<4>([](V a, V b) HWY_ATTR { return fmod(a, b); });
    case Math::kMod: return binary_loop<5>([](V a, V b) HWY_ATTR { return mod(a, b); });
    default: return {};
  }
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sardonyx::cpu {

HWY_EXPORT(find_transcendental_loop);
Loop transcendental_loop(Math fn, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_transcendental_loop)(fn, dtype);
}

}  // namespace sardonyx::cpu
#endif
