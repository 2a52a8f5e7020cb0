#pragma once

// Raising errors. Arguments are formatted only on failure, through their `to_string` where they have one:
//   require(a.dtype() == b.dtype(), "cannot add {} to {}", a.dtype(), b.dtype());
// The runtime puts the user's node in front of the message.

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <type_traits>

#include "sardonyx/error.h"

namespace sardonyx {

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else {
    return value;
  }
}

template <class T>
using Printed = decltype(printable(std::declval<const T&>()));

}  // namespace detail

template <class... Args>
using Format = fmt::format_string<detail::Printed<Args>...>;

/// fmt::format, for arguments that may have a `to_string`.
template <class... Args>
std::string text(Format<Args...> format, const Args&... args) {
  return [&](const auto&... printed) {
    return fmt::vformat(format, fmt::make_format_args(printed...));
  }(detail::printable(args)...);
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, Format<Args...> format,
                                                 const Args&... args) {
  throw Error(code, text<Args...>(format, args...));
}

/// For what a user's shapes, data or attributes can get wrong.
template <class... Args>
void require(bool condition, Format<Args...> format, const Args&... args) {
  if (!condition) [[unlikely]]
    fail<Args...>(ErrorCode::kInvalidArgument, format, args...);
}

/// For what only a fault in the engine can get wrong.
inline void ensure(bool condition, const char* expectation) {
  if (!condition) [[unlikely]]
    fail(ErrorCode::kInternal, "internal error, expected: {}", expectation);
}

/// Writes a warning to standard error.
void warn(const std::string& message);

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size overflows 64 bits: {} + {}", a, b);
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size overflows 64 bits: {} * {}", a, b);
  return product;
}

}  // namespace sardonyx
