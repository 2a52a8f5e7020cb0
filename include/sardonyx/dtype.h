#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace sardonyx {

/// Element types, numbered as in ONNX. One narrower than a byte lies in the low bits of a byte of its own,
/// as in ml_dtypes, and the other bits are ignored.
enum class DType : uint8_t {
  kUndefined,
  kFloat32,
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kFloat64,
  kUInt32,
  kUInt64,
  kComplex64,
  kComplex128,
  kBFloat16,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kUInt4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUInt2,
  kInt2,
  kFloat6E2M3,
  kFloat6E3M2,
};
inline constexpr int kDTypeCount = static_cast<int>(DType::kFloat6E3M2) + 1;

/// An element of a string tensor: it points to text that the tensor's owner keeps. Null is the empty string.
using StringRef = const std::string*;
inline std::string_view view(StringRef text) { return text != nullptr ? *text : std::string_view(); }

/// Bytes per element in memory.
size_t element_size(DType dtype);
/// Bits that carry the value, such as 4 for int4.
int bit_width(DType dtype);
bool is_float(DType dtype);
/// Signed and unsigned integers, but not bool.
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);
/// ONNX's name, as in "tensor(float)": float, double, int64, float8e4m3fn and so on.
std::string_view to_string(DType dtype);

template <class T>
inline constexpr DType dtype_of = DType::kUndefined;
// clang-format off
template <> inline constexpr DType dtype_of<float> = DType::kFloat32;
template <> inline constexpr DType dtype_of<double> = DType::kFloat64;
template <> inline constexpr DType dtype_of<bool> = DType::kBool;
template <> inline constexpr DType dtype_of<int8_t> = DType::kInt8;
template <> inline constexpr DType dtype_of<int16_t> = DType::kInt16;
template <> inline constexpr DType dtype_of<int32_t> = DType::kInt32;
template <> inline constexpr DType dtype_of<int64_t> = DType::kInt64;
template <> inline constexpr DType dtype_of<uint8_t> = DType::kUInt8;
template <> inline constexpr DType dtype_of<uint16_t> = DType::kUInt16;
template <> inline constexpr DType dtype_of<uint32_t> = DType::kUInt32;
template <> inline constexpr DType dtype_of<uint64_t> = DType::kUInt64;
template <> inline constexpr DType dtype_of<StringRef> = DType::kString;
// clang-format on

}  // namespace sardonyx
