// Loops that take one element at a time: what has no vector form, and the rare dtypes.

#include <cmath>
#include <complex>
#include <numbers>

#include "base/narrow_float.h"
#include "base/scalar.h"
#include "cpu/kernels/loop.h"
#include "cpu/kernels/scalar_math.h"

namespace sardonyx::cpu {
namespace {

constexpr int kPlainCost = 8;
constexpr int kLibraryCost = 80;

/// Calls `fn(out, a, b, c)` with the element offsets of the result and the operands.
template <class Fn>
void for_offsets(const LoopCall& call, Fn fn) {
  const auto [a, b, c] = call.in;
  const int64_t columns = call.columns;
  const auto at = [](const TileOperand& in, int64_t row, int64_t column) {
    return row * in.row_stride + column * (in.constant_along_row ? 0 : 1);
  };
  for (int64_t row = 0; row < call.rows; ++row) {
    const int64_t out = row * call.out_stride;
    for (int64_t i = 0; i < columns; ++i) fn(out + i, at(a, row, i), at(b, row, i), at(c, row, i));
  }
}

/// `Fn` has no state, and takes two elements, or one and the MathOp.
template <class T, class Fn>
Loop loop_of(int cost, Fn /*fn*/) {
  const auto run = [](const LoopCall& call) {
    const T* a = static_cast<const T*>(call.in[0].data);
    const T* b = static_cast<const T*>(call.in[1].data);
    const MathOp op = call.parameters->op;
    for_offsets(call, [&, out = call.out](int64_t at, int64_t i, int64_t j, int64_t) {
      if constexpr (std::is_invocable_v<Fn, T, T>) {
        static_cast<std::invoke_result_t<Fn, T, T>*>(out)[at] = Fn()(a[i], b[j]);
      } else {
        static_cast<T*>(out)[at] = Fn()(a[i], op);
      }
    });
  };
  return {run, 1, cost};
}

double hard_sigmoid(double x, const MathOp& op) { return smaller(larger(op.alpha * x + op.beta, 0.0), 1.0); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double evaluate(double x, const MathOp& op) {
  switch (op.fn) {
    case Math::kSign: return x > 0 ? 1 : (x < 0 ? -1 : x + 0);
    case Math::kTan: return std::tan(x);
    case Math::kAsin: return std::asin(x);
    case Math::kAcos: return std::acos(x);
    case Math::kAtan: return std::atan(x);
    case Math::kSinh: return std::sinh(x);
    case Math::kCosh: return std::cosh(x);
    case Math::kAsinh: return std::asinh(x);
    case Math::kAcosh: return std::acosh(x);
    case Math::kAtanh: return std::atanh(x);
    case Math::kErf: return std::erf(x);
    case Math::kSoftplus: return larger(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
    case Math::kExpm1: return std::expm1(x);
    case Math::kLeakyRelu: return x < 0 ? op.alpha * x : x;
    case Math::kHardSigmoid: return hard_sigmoid(x, op);
    case Math::kHardSwish: return x * hard_sigmoid(x, op);
    case Math::kSwish: return x * sigmoid(op.alpha * x);
    case Math::kGelu: return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case Math::kGeluTanh: return x * sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    default: fail(ErrorCode::kInternal, "{} has no loop for doubles", op.fn);
  }
}

Loop double_loop(Math fn) {
  if (fn != Math::kPow)
    return loop_of<double>(kLibraryCost, [](double x, const MathOp& op) { return evaluate(x, op); });
  return loop_of<double>(kLibraryCost, [](double a, double b) { return b == 2 ? a * a : std::pow(a, b); });
}

/// The most negative value over -1 wraps, where the instruction would trap.
template <class T>
T quotient(T a, T b) {
  require(b != 0, "integer division by zero");
  if (std::is_signed_v<T> && b == T(-1)) return static_cast<T>(-Wrapping<T>(a));
  return static_cast<T>(a / b);
}

template <class T>
T remainder(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(quotient(a, b)) * Wrapping<T>(b));
}

/// A negative power is the real one, truncated.
template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 != 0 ? base : T(1)) : T(0);
  }
  Wrapping<T> product = 1;
  for (Wrapping<T> factor = base; exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 != 0) product *= factor;
  }
  return static_cast<T>(product);
}

/// A count that is negative or past the width shifts everything out.
template <class T>
T shift_right(T a, T count) {
  constexpr uint64_t kLast = 8 * sizeof(T) - 1;
  return static_cast<T>(static_cast<uint64_t>(count) <= kLast ? a >> count : (a >> kLast) >> 1);
}

template <class T>
Loop integer_loop(Math fn) {
  constexpr int kCost = kPlainCost;
  switch (fn) {
    case Math::kSign:
      return loop_of<T>(kCost, [](T x, const MathOp&) { return T(x > 0 ? 1 : (x == 0 ? 0 : -1)); });
    case Math::kDiv: return loop_of<T>(2 * kCost, [](T a, T b) { return quotient(a, b); });
    case Math::kFmod: return loop_of<T>(2 * kCost, [](T a, T b) { return remainder(a, b); });
    case Math::kMod:
      return loop_of<T>(2 * kCost, [](T a, T b) {
        const T rest = remainder(a, b);
        return T(rest + (rest != 0 && (rest > 0) != (b > 0) ? b : 0));
      });
    case Math::kPow: return loop_of<T>(2 * kCost, [](T a, T b) { return power(a, b); });
    case Math::kShiftRight: return loop_of<T>(kCost, [](T a, T b) { return shift_right(a, b); });
    default: break;
  }
  if constexpr (!std::is_same_v<T, int8_t> && !std::is_same_v<T, int32_t> && !std::is_same_v<T, int64_t>) {
    switch (fn) {
      case Math::kAbs:
        return loop_of<T>(kCost,
                          [](T x, const MathOp&) { return T(x > 0 || std::is_unsigned_v<T> ? x : -x); });
      case Math::kClamp:
        return loop_of<T>(kCost, [](T x, const MathOp& op) {
          return smaller(larger(x, held_to_range<T>(op.alpha)), held_to_range<T>(op.beta));
        });
      case Math::kMin: return loop_of<T>(kCost, [](T a, T b) { return smaller(a, b); });
      case Math::kMax: return loop_of<T>(kCost, [](T a, T b) { return larger(a, b); });
      case Math::kLess: return loop_of<T>(kCost, [](T a, T b) { return a < b; });
      case Math::kLessOrEqual: return loop_of<T>(kCost, [](T a, T b) { return a <= b; });
      default: break;
    }
  }
  return {};
}

void cast_any(const LoopCall& call) {
  const DType from = call.parameters->dtype;
  const DType to = call.parameters->op.to;
  const bool saturate = call.parameters->op.saturate && bit_width(to) <= 8;
  const bool exact_as_integer = !is_float(from) && !is_float(to);
  const bool below_a_byte = is_integer(to) && bit_width(to) < 8;
  const bool narrows = is_narrow_float(to);
  const DType code = element_size(to) == 2 ? DType::kUInt16 : DType::kUInt8;
  const void* in = call.in[0].data;
  for_offsets(call, [&](int64_t at, int64_t i, int64_t, int64_t) {
    if (exact_as_integer) {
      store_int(to, call.out, at, load_int(from, in, i));
    } else if (narrows) {
      store_int(code, call.out, at, encode_narrow(to, load_double(from, in, i), saturate));
    } else {
      store_double(to, call.out, at, load_double(from, in, i));
      // ONNX leaves a float out of range open. Below a byte it gives zero, as in ml_dtypes.
      if (below_a_byte && load_int(to, call.out, at) != load_int(from, in, i)) store_int(to, call.out, at, 0);
    }
  });
}

using Complex = std::complex<double>;

void select_complex(const LoopCall& call) {
  for_offsets(call, [&](int64_t at, int64_t condition, int64_t a, int64_t b) {
    const bool first = static_cast<const uint8_t*>(call.in[0].data)[condition] != 0;
    static_cast<Complex*>(call.out)[at] =
        static_cast<const Complex*>(call.in[first ? 1 : 2].data)[first ? a : b];
  });
}

}  // namespace

Loop plain_loop(Math fn, DType dtype) {
  if (dtype == DType::kString) {
    if (fn != Math::kEqual) return {};
    return loop_of<StringRef>(kLibraryCost, [](StringRef a, StringRef b) { return view(a) == view(b); });
  }
  if (fn == Math::kCast) return {cast_any, 1, 2 * kLibraryCost};
  if (fn == Math::kWhere) return {select_complex, 1, kPlainCost};
  if (fn == Math::kBitCast) return loop_of<Complex>(kPlainCost, [](Complex x, const MathOp&) { return x; });
  if (dtype == DType::kFloat64) return double_loop(fn);
  Loop loop;
  if (is_integer(dtype) && is_native_number(dtype)) {
    visit_dtype<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
        dtype, [&]<class T>(std::type_identity<T>) { loop = integer_loop<T>(fn); });
  }
  return loop;
}

}  // namespace sardonyx::cpu
