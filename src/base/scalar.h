#pragma once

// One element at a time, of any numeric or bool dtype: for attributes, shapes and rare paths, not for
// kernels.

#include <cstdint>
#include <type_traits>

#include "base/check.h"
#include "sardonyx/tensor.h"

namespace sardonyx {

/// Calls `fn(std::type_identity<T>{})` with the C++ type of `dtype`, which must be one of `Types`.
template <class... Types, class Fn>
void visit_dtype(DType dtype, Fn&& fn) {
  const bool found = ((dtype == dtype_of<Types> && (fn(std::type_identity<Types>{}), true)) || ...);
  require(found, "elements of type {} are not allowed here", dtype);
}

/// `visit_dtype` over float, double and the integers of 8 to 64 bits.
template <class Fn>
void visit_number(DType dtype, Fn&& fn) {
  visit_dtype<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(dtype,
                                                                                                       fn);
}

double load_double(DType dtype, const void* elements, int64_t index);
/// Integers are exact (uint64 wraps). Floats are truncated and held to the range; NaN gives zero.
int64_t load_int(DType dtype, const void* elements, int64_t index);
void store_double(DType dtype, void* elements, int64_t index, double value);
/// An integer that does not fit wraps.
void store_int(DType dtype, void* elements, int64_t index, int64_t value);

inline double load_double(const Tensor& tensor, int64_t index) {
  return load_double(tensor.dtype(), tensor.data(), index);
}
inline int64_t load_int(const Tensor& tensor, int64_t index) {
  return load_int(tensor.dtype(), tensor.data(), index);
}

}  // namespace sardonyx
