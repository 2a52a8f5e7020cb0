// float32 functions on Highway vectors, compiled for each target. Unlike Highway's own they hold over the
// whole range: NaN goes through, and infinities, overflow and negative arguments give what libm gives. The
// error is below 1e-6 relative, except where noted. Include this after <hwy/foreach_target.h>.

#if defined(SARDONYX_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SARDONYX_VECTOR_MATH_INL_H
#undef SARDONYX_VECTOR_MATH_INL_H
#else
#define SARDONYX_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>

HWY_BEFORE_NAMESPACE();
namespace sardonyx::cpu::HWY_NAMESPACE::vec {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class V>
HWY_INLINE V constant(hn::TFromV<V> value) {
  return hn::Set(hn::DFromV<V>(), value);
}

/// max(x, low) that keeps a NaN in `x`. On x86 that is one instruction, which returns its second operand.
template <class V>
HWY_INLINE V at_least(V x, V low) {
  return HWY_TARGET <= HWY_SSSE3 ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}

template <class V>
HWY_INLINE V at_most(V x, V high) {
  return HWY_TARGET <= HWY_SSSE3 ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}

/// Keeps a NaN in `x`.
template <class V>
HWY_INLINE V clamp(V x, V low, V high) {
  return at_most(at_least(x, low), high);
}

/// Keeps a NaN in either operand.
template <class V>
HWY_INLINE V max(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
}

template <class V>
HWY_INLINE V min(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), at_most(a, b), b);
}

/// c0 + x * (c1 + x * (...))
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, hn::TFromV<V> c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant<V>(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, constant<V>(c0));
  }
}

namespace detail {

inline constexpr float kLog2E = 1.44269504F;
/// Adding this rounds to an integer, and leaves that integer plus the exponent bias in the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

/// exp(x - n * ln 2), where that difference is within ln 2 / 2 of zero.
template <class V>
HWY_INLINE V exp_of_remainder(V x, V n) {
  const V r = HWY_NATIVE_FMA ? hn::NegMulAdd(n, constant<V>(0.693147182F), x)
                             : hn::MulAdd(n, constant<V>(2.12194440e-4F),
                                          hn::NegMulAdd(n, constant<V>(0.693359375F), x));
  return polynomial(r, 1.0F, 0.999999702F, 0.499991477F, 0.166676372F, 0.0418980978F, 0.00829028338F);
}

/// 2^n, from n + kRounder. It is zero for -127 and infinity for 128.
template <class V>
HWY_INLINE V power_of_two(V rounded) {
  const hn::DFromV<V> d;
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), rounded)));
}

}  // namespace detail

/// exp for x <= 88, such as a softmax's. Results below the normal range may be zero.
template <class V>
HWY_INLINE V exp_no_overflow(V x) {
  x = at_least(x, constant<V>(-88.0F));
  const V rounded = hn::MulAdd(x, constant<V>(detail::kLog2E), constant<V>(detail::kRounder));
  return detail::exp_of_remainder(x, rounded - constant<V>(detail::kRounder)) * detail::power_of_two(rounded);
}

template <class V>
HWY_INLINE V exp(V x) {
  // 2^n goes in as two factors, as it may itself be out of range where the result is not.
  const V rounder = constant<V>(detail::kRounder);
  x = clamp(x, constant<V>(-104.0F), constant<V>(89.0F));
  const V n = hn::MulAdd(x, constant<V>(detail::kLog2E), rounder) - rounder;
  const V half = hn::MulAdd(n, constant<V>(0.5F), rounder);
  return detail::exp_of_remainder(x, n) * detail::power_of_two(half) *
         detail::power_of_two(n - (half - rounder) + rounder);
}

/// numerator * sigmoid(x), that is numerator / (1 + exp(-x)), at the cost of a sigmoid.
template <class V>
HWY_INLINE V times_sigmoid(V numerator, V x) {
  // Negated after the clamp, the sign folds into the multiply-adds that follow.
  x = hn::Neg(clamp(x, constant<V>(-89.0F), constant<V>(88.0F)));
  const V rounded = hn::MulAdd(x, constant<V>(detail::kLog2E), constant<V>(detail::kRounder));
  const V fraction = detail::exp_of_remainder(x, rounded - constant<V>(detail::kRounder));
  return numerator / hn::MulAdd(fraction, detail::power_of_two(rounded), constant<V>(1.0F));
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return times_sigmoid(constant<V>(1.0F), x);
}

/// x * sigmoid(x)
template <class V>
HWY_INLINE V swish(V x) {
  return times_sigmoid(x, x);
}

template <class V>
HWY_INLINE V tanh(V x) {
  // Only the square is held, so far out the quotient grows past one and is cut to exactly that.
  const V z = hn::Min(x * x, constant<V>(81.0F));
  const V p = polynomial(z, 1.0F, 0.133839816F, 0.00349899731F, 2.06612822e-05F, 1.34198475e-08F);
  const V q = polynomial(z, 1.0F, 0.46717304F, 0.0258902106F, 0.000329104048F, 7.80474011e-07F);
  return hn::CopySignToAbs(at_most(hn::Abs(x) * p / q, constant<V>(1.0F)), x);
}

template <class V>
HWY_INLINE V erf(V x) {
  const V z = hn::Min(x * x, constant<V>(16.0F));
  const V p = polynomial(z, 1.12837917F, 0.192934692F, 0.053019397F, 0.00385639095F, 0.000283823611F,
                         1.98988505e-06F);
  const V q = polynomial(z, 1.0F, 0.504316747F, 0.115096003F, 0.0151538812F, 0.00117875298F, 3.74130723e-05F);
  return hn::CopySignToAbs(at_most(hn::Abs(x) * p / q, constant<V>(1.0F)), x);
}

/// The error is below 1e-6 * |x|.
template <class V>
HWY_INLINE V gelu(V x) {
  // The normal distribution's tail beyond |x| is close to 0.5 / (1 + u(|x|))^32, which falls to zero by
  // itself. The first squares leave out the one, as its rounding would be raised to the same power.
  const hn::DFromV<V> d;
  V u = hn::Abs(x) * polynomial(hn::Abs(x), 0.024933802F, 0.0102575459F, 0.00139103411F, -8.00261332e-05F,
                                1.98189628e-05F);
  u = u * (u + constant<V>(2.0F));
  V p = hn::MulAdd(u, u + constant<V>(2.0F), constant<V>(1.0F));
  p = p * p;
  p = p * p;
  const V tail = constant<V>(0.5F) / (p * p);
  const V negative = hn::BitCast(d, hn::BroadcastSignBit(hn::BitCast(hn::RebindToSigned<decltype(d)>(), x)));
  return x * (hn::AndNot(negative, constant<V>(1.0F)) - hn::CopySignToAbs(tail, x));
}

/// The error is below 1e-6 * |x|.
template <class V>
HWY_INLINE V gelu_tanh(V x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  constexpr float kFactor = 2 * 0.797884561F;
  return times_sigmoid(x, x * polynomial(x * x, kFactor, kFactor * 0.044715F));
}

/// log for positive, normal, finite x.
template <class V>
HWY_INLINE V log_of_normal(V x) {
  // x = 2^n * (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const hn::DFromV<V> d;
  const hn::RebindToSigned<decltype(d)> di;
  const auto bits = hn::BitCast(di, x);
  const auto n = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(di, 0x3F3504F3)));
  const V f = hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(n))) - constant<V>(1.0F);
  const V p = polynomial(f, -0.500003219F, 0.333347201F, -0.249711961F, 0.199066848F, -0.172434613F,
                         0.161824688F, -0.100842342F);
  return hn::MulAdd(hn::ConvertTo(d, n), constant<V>(0.693147182F), hn::MulAdd(f * f, p, f));
}

/// log(1 + x) for finite x >= 0 or NaN. The second term makes up for what rounding took from the sum.
template <class V>
HWY_INLINE V log1p_of_positive(V x) {
  const V sum = constant<V>(1.0F) + x;
  return log_of_normal(sum) + (x - (sum - constant<V>(1.0F))) / sum;
}

template <class V>
HWY_INLINE V log(V x) {
  const hn::DFromV<V> d;
  const auto finite = hn::Lt(x, constant<V>(kInfinity));
  const auto normal = hn::Ge(x, constant<V>(std::numeric_limits<float>::min()));
  if (HWY_LIKELY(hn::AllTrue(d, hn::And(finite, normal)))) return log_of_normal(x);
  V y = hn::IfThenElse(normal, log_of_normal(x),
                       log_of_normal(x * constant<V>(0x1p24F)) - constant<V>(24 * 0.693147182F));
  y = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), constant<V>(-kInfinity), y);
  y = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), constant<V>(kNan), y);
  return hn::IfThenElse(finite, y, x);
}

}  // namespace sardonyx::cpu::HWY_NAMESPACE::vec
HWY_AFTER_NAMESPACE();

#endif
