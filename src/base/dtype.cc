#include "sardonyx/dtype.h"

#include <array>

namespace sardonyx {
namespace {

enum class Class : uint8_t { kOther, kFloat, kSigned, kUnsigned };

struct Traits {
  std::string_view name;
  int bits;
  Class number;
};

constexpr std::array<Traits, kDTypeCount> kTraits = {{
    {"undefined", 0, Class::kOther},      {"float", 32, Class::kFloat},
    {"uint8", 8, Class::kUnsigned},       {"int8", 8, Class::kSigned},
    {"uint16", 16, Class::kUnsigned},     {"int16", 16, Class::kSigned},
    {"int32", 32, Class::kSigned},        {"int64", 64, Class::kSigned},
    {"string", 64, Class::kOther},        {"bool", 8, Class::kOther},
    {"float16", 16, Class::kFloat},       {"double", 64, Class::kFloat},
    {"uint32", 32, Class::kUnsigned},     {"uint64", 64, Class::kUnsigned},
    {"complex64", 64, Class::kOther},     {"complex128", 128, Class::kOther},
    {"bfloat16", 16, Class::kFloat},      {"float8e4m3fn", 8, Class::kFloat},
    {"float8e4m3fnuz", 8, Class::kFloat}, {"float8e5m2", 8, Class::kFloat},
    {"float8e5m2fnuz", 8, Class::kFloat}, {"uint4", 4, Class::kUnsigned},
    {"int4", 4, Class::kSigned},          {"float4e2m1", 4, Class::kFloat},
    {"float8e8m0", 8, Class::kFloat},     {"uint2", 2, Class::kUnsigned},
    {"int2", 2, Class::kSigned},          {"float6e2m3", 6, Class::kFloat},
    {"float6e3m2", 6, Class::kFloat},
}};
static_assert(sizeof(StringRef) == 8);

const Traits& traits(DType dtype) { return kTraits.at(static_cast<size_t>(dtype)); }

}  // namespace

size_t element_size(DType dtype) { return static_cast<size_t>(traits(dtype).bits + 7) / 8; }
int bit_width(DType dtype) { return traits(dtype).bits; }
bool is_float(DType dtype) { return traits(dtype).number == Class::kFloat; }
bool is_signed_integer(DType dtype) { return traits(dtype).number == Class::kSigned; }
bool is_integer(DType dtype) { return is_signed_integer(dtype) || traits(dtype).number == Class::kUnsigned; }
std::string_view to_string(DType dtype) { return traits(dtype).name; }

}  // namespace sardonyx
