#pragma once

// ONNX Runtime's C ABI is a table of functions over opaque handles. Here each is an ordinary C++ function
// that takes references and throws:
//
//   void input_count(const SessionHandle& self, size_t& count) { ... }
//   {"SessionGetInputCount", checked<input_count>()},
//
// `checked` gives it its C signature, in which references and string views are pointers. It refuses those
// that are null, and turns an exception into a status. C's enums are `int` or an enum of that width.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/check.h"

namespace sardonyx::c {

struct Status {
  int code = 0;
  std::string message;
};

/// Call it while handling an exception.
Status* status_of_exception() noexcept;

using Function = void (*)();

struct Entry {
  std::string_view slot;
  Function function;
};
using Entries = std::vector<Entry>;

Entries environment_entries();
Entries memory_entries();
Entries option_entries();
Entries type_entries();
Entries value_entries();
Entries session_entries();
Entries metadata_entries();
Entries binding_entries();

template <class T>
T& non_null(T* pointer) {
  require(pointer != nullptr, "a required argument is null");
  return *pointer;
}

/// A C array, which may be null only if it is empty.
template <class T>
std::span<T> array_of(T* items, size_t count) {
  return {count > 0 ? &non_null(items) : items, count};
}

namespace detail {

template <class T>
struct Parameter {
  using C = T;
  static T from_c(T value) { return value; }
};
template <class T>
struct Parameter<T&> {
  using C = T*;
  static T& from_c(T* pointer) { return non_null(pointer); }
};
template <>
struct Parameter<std::string_view> {
  using C = const char*;
  static std::string_view from_c(const char* text) { return &non_null(text); }
};

template <auto kFunction, class... Parameters>
Status* call(typename Parameter<Parameters>::C... arguments) noexcept {
  try {
    kFunction(Parameter<Parameters>::from_c(arguments)...);
    return nullptr;
  } catch (...) {
    return status_of_exception();
  }
}

template <auto kFunction, class... Parameters>
auto wrap(void (*)(Parameters...)) {
  return &call<kFunction, Parameters...>;
}

template <class Handle>
void destroy(Handle* handle) noexcept {
  delete handle;
}

template <class Handle>
void construct(Handle*& handle) {
  handle = new Handle();
}

inline Status* succeed() noexcept { return nullptr; }

}  // namespace detail

/// A function that has its C signature already, and never throws.
template <class Result, class... Parameters>
Function plain(Result (*function)(Parameters...) noexcept) {
  return reinterpret_cast<Function>(function);
}

template <auto kFunction>
Function checked() {
  return plain(detail::wrap<kFunction>(kFunction));
}

template <class Handle>
Function creator() {
  return checked<detail::construct<Handle>>();
}

template <class Handle>
Function releaser() {
  return plain(detail::destroy<Handle>);
}

/// For a tuning hint that means nothing here. In C, a function may ignore the arguments that it is called
/// with.
inline Function accepted() { return plain(detail::succeed); }

}  // namespace sardonyx::c
