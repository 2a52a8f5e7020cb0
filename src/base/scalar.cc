#include "base/scalar.h"

#include <cmath>
#include <limits>

#include "base/narrow_float.h"

namespace sardonyx {
namespace {

bool is_below_a_byte(DType dtype) { return is_integer(dtype) && bit_width(dtype) < 8; }

int64_t truncate(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

template <class Result>
Result load_native(DType dtype, const void* elements, int64_t index) {
  Result result{};
  visit_number(dtype, [&]<class T>(std::type_identity<T>) {
    result = static_cast<Result>(static_cast<const T*>(elements)[index]);
  });
  return result;
}

template <class Source>
void store_native(DType dtype, void* elements, int64_t index, Source value) {
  visit_number(dtype, [&]<class T>(std::type_identity<T>) {
    static_cast<T*>(elements)[index] = static_cast<T>(value);
  });
}

}  // namespace

double load_double(DType dtype, const void* elements, int64_t index) {
  if (is_narrow_float(dtype)) {
    const DType storage = element_size(dtype) == 2 ? DType::kUInt16 : DType::kUInt8;
    return decode_narrow(dtype, load_native<uint16_t>(storage, elements, index));
  }
  if (dtype == DType::kBool || is_below_a_byte(dtype)) {
    return static_cast<double>(load_int(dtype, elements, index));
  }
  return load_native<double>(dtype, elements, index);
}

int64_t load_int(DType dtype, const void* elements, int64_t index) {
  if (dtype == DType::kInt64) return static_cast<const int64_t*>(elements)[index];
  if (is_float(dtype)) return truncate(load_double(dtype, elements, index));
  if (dtype == DType::kBool) return static_cast<const uint8_t*>(elements)[index] != 0 ? 1 : 0;
  if (!is_below_a_byte(dtype)) return load_native<int64_t>(dtype, elements, index);
  const int range = 1 << bit_width(dtype);
  const int bits = static_cast<const uint8_t*>(elements)[index] & (range - 1);
  return is_signed_integer(dtype) && bits >= range / 2 ? bits - range : bits;
}

void store_double(DType dtype, void* elements, int64_t index, double value) {
  if (is_narrow_float(dtype)) {
    const DType storage = element_size(dtype) == 2 ? DType::kUInt16 : DType::kUInt8;
    store_native(storage, elements, index, encode_narrow(dtype, value, false));
  } else if (is_float(dtype) || (dtype == DType::kUInt64 && value >= 0 && value < 0x1p64)) {
    store_native(dtype, elements, index, value);
  } else {
    store_int(dtype, elements, index, dtype == DType::kBool ? int64_t{value != 0} : truncate(value));
  }
}

void store_int(DType dtype, void* elements, int64_t index, int64_t value) {
  if (is_narrow_float(dtype)) {
    store_double(dtype, elements, index, static_cast<double>(value));
  } else if (dtype == DType::kBool) {
    store_native(DType::kUInt8, elements, index, value != 0);
  } else if (is_below_a_byte(dtype)) {
    store_native(DType::kUInt8, elements, index, value & ((1 << bit_width(dtype)) - 1));
  } else {
    store_native(dtype, elements, index, value);
  }
}

}  // namespace sardonyx
