// The functions of base/chain.h, on floats, doubles, integers and bools. They give what the CPU gives for
// NaN, overflow and values out of range.

template <class T>
constexpr bool is_float = is_same<T, float> || is_same<T, double>;
template <class T>
constexpr bool is_signed = T(-1) < T(0);
/// The type in which arithmetic on T wraps instead of overflowing.
template <class T>
using Wrapping = If<is_float<T>, T, If<sizeof(T) == 8, u64, u32>>;

template <class T>
T highest() {
  if constexpr (is_float<T>) {
    return INFINITE;
  } else {
    return T(~u64(0) >> (64 - 8 * sizeof(T) + is_signed<T>));
  }
}
template <class T>
T lowest() {
  if constexpr (is_float<T>) {
    return -INFINITE;
  } else {
    return is_signed<T> ? T(-highest<T>() - 1) : T(0);
  }
}

template <class To, class From>
To math_cast(From x) {
  if constexpr (is_float<From> && !is_float<To> && !is_half<To> && !is_same<To, bool>) {
    constexpr bool LONG = sizeof(To) == 8 || is_same<To, u32>;
    constexpr From LIMIT = LONG ? 0x1p63 : 0x1p31;
    if (is_same<To, u64> && x >= LIMIT && x < 2 * LIMIT) return To(x);
    return To(If<LONG, i64, i32>(fabs(x) < LIMIT ? x : -LIMIT));
  } else {
    return to<To>(x);
  }
}
template <class To, class From>
To math_bit_cast(From x) {
  return reinterpret<To>(x);
}

#define UNARY(name, value) \
  template <class T>       \
  T math_##name(T x) {     \
    return value;          \
  }
#define BINARY(name, value)    \
  template <class T>           \
  auto math_##name(T x, T y) { \
    return value;              \
  }
#define ACTIVATION(name, value)                     \
  template <class T>                                \
  T math_##name(T x, double first, double second) { \
    const T alpha = first, beta = second;           \
    return value;                                   \
  }

BINARY(add, T(Wrapping<T>(x) + Wrapping<T>(y)))
BINARY(sub, T(Wrapping<T>(x) - Wrapping<T>(y)))
BINARY(mul, T(Wrapping<T>(x) * Wrapping<T>(y)))
BINARY(min, y < x || y != y ? y : x)
BINARY(max, y > x || y != y ? y : x)
BINARY(and, T(x& y))
BINARY(or, T(x | y))
BINARY(xor, T(x ^ y))
BINARY(shift_left, T(u64(y) < 8 * sizeof(T) ? Wrapping<T>(x) << y : 0))
BINARY(shift_right, T(u64(y) < 8 * sizeof(T) ? x >> y : (x >> (8 * sizeof(T) - 1)) >> 1))
BINARY(equal, x == y)
BINARY(less, x < y)
BINARY(less_or_equal, x <= y)

inline float math_min(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
inline float math_max(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

UNARY(neg, T(-Wrapping<T>(x)))
UNARY(abs, x < 0 ? math_neg(x) : x)
UNARY(sign, x > 0 ? T(1) : x < 0 ? T(-1) : T(x + 0))
UNARY(not, T(~x))
UNARY(floor, floor(x))
UNARY(ceil, ceil(x))
UNARY(round, rint(x))
UNARY(sqrt, sqrt(x))
UNARY(exp, exp(x))
UNARY(log, log(x))
UNARY(sin, sin(x))
UNARY(cos, cos(x))
UNARY(tan, tan(x))
UNARY(asin, asin(x))
UNARY(acos, acos(x))
UNARY(atan, atan(x))
UNARY(sinh, sinh(x))
UNARY(cosh, cosh(x))
UNARY(tanh, tanh(x))
UNARY(asinh, asinh(x))
UNARY(acosh, acosh(x))
UNARY(atanh, atanh(x))
UNARY(erf, erf(x))
UNARY(expm1, expm1(x))
UNARY(softplus, math_max(x, T(0)) + log1p(exp(-fabs(x))))
inline bool math_not(bool x) { return !x; }
inline float math_abs(float x) { return fabs(x); }
inline double math_abs(double x) { return fabs(x); }

/// 1 / (1 + 2^x).
inline float quick_logistic(float x) {
  x = 1 + quick_exp2(x);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <class T>
T math_sigmoid(T x) {
  if constexpr (APPROXIMATE && is_same<T, float>) return quick_logistic(x * -LOG2_E);
  return 1 / (1 + exp(-x));
}

template <class T>
T math_gelu(T x) {
  if constexpr (APPROXIMATE && is_same<T, float>) {
    // A minimax fit, within 2.6e-5 of the exact function everywhere.
    const float square = fminf(x * x, 36);
    return x * quick_logistic(x * fmaf(fmaf(1.01426315e-3f, square, -0.106775722f), square, -2.30112134f));
  }
  return T(0.5) * x * erfc(x * T(-0.70710678118654752));
}

UNARY(gelu_tanh, x* math_sigmoid(T(1.5957691216057308) * (x + T(0.044715) * x * x * x)))

template <class T>
T math_clamp(T x, double low, double high) {
  const auto held = [](double bound) {
    return bound >= double(highest<T>())  ? highest<T>()
           : bound <= double(lowest<T>()) ? lowest<T>()
                                          : T(bound);
  };
  if (low != -INFINITE) x = math_max(x, held(low));
  return high != INFINITE ? math_min(x, held(high)) : x;
}

ACTIVATION(leaky_relu, x < 0 ? alpha * x : x)
ACTIVATION(hard_sigmoid, math_clamp(fma(alpha, x, beta), 0, 1))
ACTIVATION(hard_swish, x* math_hard_sigmoid(x, alpha, beta))
ACTIVATION(swish, x* math_sigmoid(alpha* x))

template <class T>
T math_where(bool condition, T x, T y) {
  return condition ? x : y;
}

template <class T>
T nonzero(T divisor, const Fault& fault) {
  if (divisor != 0) return divisor;
  fault.raise();
  return 1;
}

template <class T>
T math_div(T x, T y) {
  if constexpr (!is_float<T> && is_signed<T>) {
    if (y == -1) return math_neg(x);
  }
  return T(x / y);
}

template <class T>
T math_fmod(T x, T y) {
  if constexpr (is_float<T>) {
    return fmod(x, y);
  } else {
    return math_sub(x, math_mul(math_div(x, y), y));
  }
}

template <class T>
T math_mod(T x, T y) {
  T rest = math_fmod(x, y);
  if (rest != 0 && (rest > 0) != (y > 0)) rest += y;
  if constexpr (is_float<T>) rest = copysign(rest, y);
  return rest;
}

template <class T>
T math_pow(T base, T exponent) {
  if constexpr (is_float<T>) {
    return exponent == 2 ? base * base : pow(base, exponent);
  } else {
    if (is_signed<T> && exponent < 0)
      return base == 1 || base == T(-1) ? (exponent % 2 != 0 ? base : T(1)) : T(0);
    T product = 1;
    for (; exponent != 0; exponent /= 2, base = math_mul(base, base)) {
      if (exponent % 2 != 0) product = math_mul(product, base);
    }
    return product;
  }
}
