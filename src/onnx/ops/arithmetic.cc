// Arithmetic, logic and comparison.

#include <cmath>

#include "onnx/import.h"
#include "ops/elementwise.h"
#include "ops/log1p.h"
#include "ops/shape.h"

namespace sardonyx::onnx {
namespace {

constexpr int kNumpyBroadcastOpset = 7;

template <Math kFn>
Val unary(Import& n) {
  return apply(kFn, n.input(0));
}

/// Before opset 7, an attribute says where the second operand's axes start among the first's.
Val second_operand(const Import& n) {
  const Val b = n.input(1);
  if (n.opset() >= kNumpyBroadcastOpset || !n.flag("broadcast") || !n.has("axis") ||
      b.type().known_size() == 1) {
    return b;
  }
  const int rank = n.input(0).rank();
  const int trailing = rank - n.axis_attr("axis", rank) - b.rank();
  require(trailing >= 0, "{} does not fit into {} at that axis", b.type(), n.input(0).type());
  return unsqueeze(b, axis_range(b.rank(), b.rank() + trailing));
}

template <Math kFn>
Val binary(Import& n) {
  return apply(kFn, n.input(0), second_operand(n));
}

Val fold_inputs(const Import& n, Math fn) {
  Val result = n.input(0);
  for (size_t i = 1; i < n.input_count(); ++i) result = apply(fn, result, n.input(i));
  return result;
}

template <Math kFn>
Val variadic(Import& n) {
  return fold_inputs(n, kFn);
}

Val import_mean(Import& n) { return fold_inputs(n, Math::kAdd) / static_cast<double>(n.input_count()); }

/// Mixed operands meet in a dtype that holds both.
Val import_pow(Import& n) {
  const Val base = n.input(0);
  const Val exponent = second_operand(n);
  const std::optional<double> number = exponent.number();
  const bool small_whole = number && *number == std::floor(*number) && *number >= 0 && *number <= 64;
  const auto fits_float = [](DType dtype) { return dtype == DType::kFloat32 || bit_width(dtype) <= 16; };
  DType common = DType::kFloat64;
  if (base.dtype() == exponent.dtype() || small_whole) {
    common = base.dtype();
  } else if (is_integer(base.dtype()) && is_integer(exponent.dtype())) {
    common = DType::kInt64;
  } else if (fits_float(base.dtype()) && fits_float(exponent.dtype())) {
    common = DType::kFloat32;
  }
  return cast(pow(cast(base, common), cast(exponent, common)), base.dtype());
}

Val import_bit_shift(Import& n) {
  const std::string direction = n.string_attr("direction");
  require(direction == "LEFT" || direction == "RIGHT", "direction must be LEFT or RIGHT, not '{}'",
          direction);
  return apply(direction == "LEFT" ? Math::kShiftLeft : Math::kShiftRight, n.input(0), n.input(1));
}

Val import_is_nan(Import& n) {
  const Val x = widen(n.input(0));
  return ~equal(x, x);
}

Val import_is_inf(Import& n) {
  const Val x = widen(n.input(0));
  const bool positive = n.flag("detect_positive", true);
  const bool negative = n.flag("detect_negative", true);
  if (positive && negative) return equal(abs(x), INFINITY);
  return positive ? equal(x, INFINITY) : negative ? equal(x, -INFINITY) : x < -INFINITY;
}

/// Narrow floats stay as they are, so that a GELU is recognised and not rounded halfway.
Val import_erf(Import& n) {
  const Val x = n.input(0);
  return is_float(x.dtype()) ? apply(Math::kErf, x) : cast(apply(Math::kErf, as_real(x)), x.dtype());
}

Val import_clip(Import& n) {
  const Val x = n.input(0);
  if (n.opset() < 11) return clamp(x, n.float_attr("min", -INFINITY), n.float_attr("max", INFINITY));
  const Val low = n.optional_input(1);
  const Val high = n.optional_input(2);
  // A bound becomes an attribute if a double holds it exactly.
  const auto number = [&](Val bound, double absent) -> std::optional<double> {
    if (!bound) return absent;
    require(bound.dtype() == x.dtype(), "the bounds must be {}, not {}", x.dtype(), bound.dtype());
    const std::optional<double> value = bound.number();
    const bool exact = value && (is_float(x.dtype()) ? !std::isnan(*value) : std::abs(*value) < 0x1p53);
    return exact ? value : std::nullopt;
  };
  const std::optional<double> least = number(low, -INFINITY);
  const std::optional<double> most = number(high, INFINITY);
  if (least && most) return clamp(x, *least, *most);
  const Val raised = low ? maximum(x, reshape(low, {})) : x;
  return high ? minimum(raised, reshape(high, {})) : raised;
}

}  // namespace

Family arithmetic_family() {
  using enum Math;
  return {kOnnxDomain,
          {
              {"Neg", unary<kNeg>},
              {"Abs", unary<kAbs>},
              {"Sign", unary<kSign>},
              {"Floor", unary<kFloor>},
              {"Ceil", unary<kCeil>},
              {"Round", unary<kRound>},
              {"Sqrt", unary<kSqrt>},
              {"Reciprocal", [](Import& n) { return 1 / n.input(0); }},
              {"Exp", unary<kExp>},
              {"Expm1", unary<kExpm1>},
              {"Log", unary<kLog>},
              {"Log1p", [](Import& n) { return cast(log1p(widen(n.input(0))), n.input(0).dtype()); }},
              {"Sin", unary<kSin>},
              {"Cos", unary<kCos>},
              {"Tan", unary<kTan>},
              {"Asin", unary<kAsin>},
              {"Acos", unary<kAcos>},
              {"Atan", unary<kAtan>},
              {"Sinh", unary<kSinh>},
              {"Cosh", unary<kCosh>},
              {"Tanh", unary<kTanh>},
              {"Asinh", unary<kAsinh>},
              {"Acosh", unary<kAcosh>},
              {"Atanh", unary<kAtanh>},
              {"Erf", import_erf},
              {"Clip", import_clip},
              {"Add", binary<kAdd>},
              {"Sub", binary<kSub>},
              {"Mul", binary<kMul>},
              {"Div", binary<kDiv>},
              {"Mod", [](Import& n) { return apply(n.flag("fmod") ? kFmod : kMod, n.input(0), n.input(1)); }},
              {"Pow", import_pow},
              {"Sum", variadic<kAdd>},
              {"Min", variadic<kMin>},
              {"Max", variadic<kMax>},
              {"Mean", import_mean},
              {"Not", unary<kNot>},
              {"And", binary<kAnd>},
              {"Or", binary<kOr>},
              {"Xor", binary<kXor>},
              {"BitwiseNot", unary<kNot>},
              {"BitwiseAnd", binary<kAnd>},
              {"BitwiseOr", binary<kOr>},
              {"BitwiseXor", binary<kXor>},
              {"BitShift", import_bit_shift},
              {"Equal", binary<kEqual>},
              {"Less", binary<kLess>},
              {"LessOrEqual", binary<kLessOrEqual>},
              {"Greater", [](Import& n) { return n.input(0) > second_operand(n); }},
              {"GreaterOrEqual", [](Import& n) { return n.input(0) >= n.input(1); }},
              {"IsNaN", import_is_nan},
              {"IsInf", import_is_inf},
              {"Where", [](Import& n) { return where(n.input(0), n.input(1), n.input(2)); }},
          }};
}

}  // namespace sardonyx::onnx
