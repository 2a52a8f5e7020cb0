#include <algorithm>
#include <cctype>

#include "base/narrow_float.h"
#include "onnx/import.h"
#include "ops/elementwise.h"

namespace sardonyx::onnx {
namespace {

Val bit_cast(Val x, DType to) { return x.dtype() == to ? x : apply({.fn = Math::kBitCast, .to = to}, x); }

/// The power of two next to each value, away from zero or towards it: a double with its mantissa cleared.
Val round_to_power(Val x, bool up) {
  constexpr int64_t kMantissa = (int64_t{1} << 52) - 1;
  Builder& b = x.builder();
  const Val real = cast(x, DType::kFloat64);
  const Val bits = bit_cast(real, DType::kInt64) + b.integer(up ? kMantissa : 0);
  return where(equal(real, real), bit_cast(bits & b.integer(~kMantissa), DType::kFloat64), real);
}

Val convert(const Import& n, DType to) {
  Val x = n.input(0);
  if (x.dtype() == to || !is_narrow_float(to) || bit_width(to) > 8) return cast(x, to);
  if (x.dtype() == DType::kString) x = cast(x, DType::kFloat64);
  if (to == DType::kFloat8E8M0) {
    const std::string mode = n.string_attr("round_mode", "up");
    require(mode == "up" || mode == "down" || mode == "nearest",
            "round_mode must be up, down or nearest, not '{}'", mode);
    if (mode != "nearest") x = round_to_power(x, mode == "up");
  }
  return apply({.fn = Math::kCast, .to = to, .saturate = n.flag("saturate", true)}, x);
}

/// The first opset names the type as its enum does.
DType named_dtype(const std::string& name) {
  for (int code = 1; code < kDTypeCount; ++code) {
    const std::string_view known = to_string(static_cast<DType>(code));
    const auto same = [](char upper, char lower) {
      return std::tolower(static_cast<unsigned char>(upper)) == lower;
    };
    if (std::ranges::equal(name, known, same)) return static_cast<DType>(code);
  }
  fail(ErrorCode::kInvalidArgument, "there is no element type '{}'", name);
}

Val import_cast(Import& n) {
  return convert(n, n.opset() < 6 ? named_dtype(n.string_attr("to")) : n.dtype_attr("to"));
}

}  // namespace

Family cast_family() {
  return {kOnnxDomain,
          {
              {"Cast", import_cast},
              {"CastLike", [](Import& n) { return convert(n, n.input(1).dtype()); }},
              {"BitCast", [](Import& n) { return bit_cast(n.input(0), n.dtype_attr("to")); }},
          }};
}

}  // namespace sardonyx::onnx
