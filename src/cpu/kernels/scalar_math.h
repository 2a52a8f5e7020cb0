#pragma once

// Functions of single elements that several kernels share.

#include <limits>
#include <type_traits>

#include "sardonyx/dtype.h"

namespace sardonyx::cpu {

/// The type in which arithmetic on T wraps instead of overflowing.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

/// Unlike std::isnan, it costs nothing for an integer.
template <class T>
[[gnu::always_inline]] inline bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// Keeps a NaN in either operand.
template <class T>
[[gnu::always_inline]] inline T larger(T a, T b) {
  return b > a || is_nan(b) ? b : a;
}

template <class T>
[[gnu::always_inline]] inline T smaller(T a, T b) {
  return b < a || is_nan(b) ? b : a;
}

/// The nearest T, for a bound that is no NaN.
template <class T>
T held_to_range(double value) {
  if constexpr (std::is_integral_v<T>) {
    if (value >= static_cast<double>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
    if (!(value > static_cast<double>(std::numeric_limits<T>::min()))) return std::numeric_limits<T>::min();
  }
  return static_cast<T>(value);
}

/// Whether `visit_number` accepts the dtype.
inline bool is_native_number(DType dtype) {
  return (is_float(dtype) && bit_width(dtype) >= 32) || (is_integer(dtype) && bit_width(dtype) >= 8);
}

}  // namespace sardonyx::cpu
