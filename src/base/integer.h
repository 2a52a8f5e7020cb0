#pragma once

namespace sardonyx {

/// For a >= 0 and b > 0.
template <class A, class B>
constexpr A ceil_div(A a, B b) {
  return (a + static_cast<A>(b) - 1) / static_cast<A>(b);
}

template <class A, class B>
constexpr A round_up(A a, B multiple) {
  return ceil_div(a, multiple) * static_cast<A>(multiple);
}

}  // namespace sardonyx
